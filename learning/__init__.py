"""Fitting params to examples."""
