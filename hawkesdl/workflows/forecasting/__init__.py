"""A fit run forward from an observed past: forecasts, backtests, rates and simulations."""
