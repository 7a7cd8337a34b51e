"""Weighted mini-buckets: a proven interval on Z, and exact samples by rejection."""
