"""Sequential Monte Carlo: the layered diagram under a cap on its width."""
