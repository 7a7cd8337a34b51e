"""Passes that make a model smaller and keep its distribution. Each returns its decoder; `pipeline.py` runs them."""
