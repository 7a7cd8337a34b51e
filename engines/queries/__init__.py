"""Questions that are answered by asking an engine or an oracle several times."""
