"""Boxes of values, split and judged by interval arithmetic."""
