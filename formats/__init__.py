"""The files that xcd reads and writes."""
