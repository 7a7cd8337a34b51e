"""Exact answers from a whole layered diagram."""
