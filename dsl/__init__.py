"""Text to a syntax tree, and the errors every layer raises."""
