"""What a fit is and remembers, and how it is trained, continued and scored."""
