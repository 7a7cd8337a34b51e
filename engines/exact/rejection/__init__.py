"""Relax and reject: draw exactly from a model with its hard rules dropped, and keep the draws that obey them all."""
