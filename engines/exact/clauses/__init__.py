"""Exact answers from a model as clauses: projections, and formulas too wide for tables."""
