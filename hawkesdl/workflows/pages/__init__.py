"""`report`: a page for each kind of run."""
