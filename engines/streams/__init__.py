"""Solutions one at a time, for a sampler: drawn ahead, without repeats, or under evidence that is new each time."""
