"""NP oracles: one thin file a solver, behind one protocol."""
