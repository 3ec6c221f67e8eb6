"""The book's experiments: what they are, recording them, and reading them in notebooks."""
