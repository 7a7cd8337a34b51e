"""The best solution, from an NP oracle."""
