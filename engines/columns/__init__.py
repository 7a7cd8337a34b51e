"""The best solution of independent parts that are tied by sums, by column generation."""
