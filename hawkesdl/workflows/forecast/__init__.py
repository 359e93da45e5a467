"""`forecast`: what a fitted model expects after an observed past, and how such forecasts would have done."""
