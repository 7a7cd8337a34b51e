"""Rejection from independent draws that lean towards the bounds of linear rules."""
