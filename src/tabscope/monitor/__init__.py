"""A stream of rows cut into windows, an alarm per window, and the state that carries across runs."""
