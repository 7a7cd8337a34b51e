"""Inference: a ground model in, a result with its guarantee out."""
