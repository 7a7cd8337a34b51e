"""The ground model, its evaluator and its lowerings."""
