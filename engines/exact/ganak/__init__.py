"""Exact counts of hard clauses by Ganak, where the `ganak` extra is installed."""
