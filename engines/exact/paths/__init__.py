"""Models whose solutions are the paths through an acyclic network: chains of wide variables, and unit flows."""
