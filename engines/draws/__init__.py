"""Sampling and marginals under `draw`: first the bins, and then the rest of a solution given those."""
