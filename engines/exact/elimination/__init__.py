"""Variable elimination on dense tables."""
