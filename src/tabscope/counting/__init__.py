"""Count every row, and keep a sample: one pass over a table of any length, to a ``Summary``."""
