"""Sampling and counting by random parity constraints."""
