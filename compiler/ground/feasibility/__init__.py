"""Whether something can happen, judged from the declared domains and the enclosing conditions alone."""
