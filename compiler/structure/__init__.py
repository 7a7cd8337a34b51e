"""What a model's rules mean, however they were spelt. Every engine and lowering reads this, and not the spelling."""
