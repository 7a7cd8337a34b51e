"""Long loops, grounded by array operations. Whatever these cannot settle is left to the step-by-step interpreter."""
