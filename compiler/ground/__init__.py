"""A syntax tree and its data to a ground model."""
