"""Scores on labelled tables: of models against rivals, and of error estimates against the truth."""
