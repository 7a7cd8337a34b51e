"""The standard library, written in .xcd."""
