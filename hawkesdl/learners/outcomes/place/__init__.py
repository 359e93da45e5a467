"""The head of a place: a mixture of normal kernels, at earlier events and at the places of the training events."""
