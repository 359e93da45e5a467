"""Events in chunks of whole windows: how they are stored, and what is gathered in a pass over them."""
