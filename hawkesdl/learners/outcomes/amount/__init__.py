"""The head of an amount: a number that comes with each event, such as a size, a magnitude or a loss."""
