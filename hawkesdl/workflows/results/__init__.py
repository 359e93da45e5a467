"""What the commands return, and the page by which each result or run describes itself."""
