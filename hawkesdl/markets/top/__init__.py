"""The whole top of the book: its events, how each changes it, and the market that a fit of them simulates."""
