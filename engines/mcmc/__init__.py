"""Markov chains over valid solutions."""
