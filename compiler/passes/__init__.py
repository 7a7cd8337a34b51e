"""Rewrites of a ground model that keep its distribution."""
