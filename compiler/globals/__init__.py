"""Global constraints, a file each. `base.py` says what one is."""
