"""Plain result data to text, plots and HTML. Whatever came from a user's table stays text."""
