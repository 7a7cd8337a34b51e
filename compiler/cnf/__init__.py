"""The lowering to clauses and parity constraints."""
