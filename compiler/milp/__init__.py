"""The lowering to a mixed-integer linear program."""
