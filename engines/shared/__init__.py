"""What several engines need, and none owns."""
