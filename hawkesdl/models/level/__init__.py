"""The level: a hidden factor on the background rate, which differs between windows and moves within them."""
