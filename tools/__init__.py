"""Scripts that build and check the book."""
