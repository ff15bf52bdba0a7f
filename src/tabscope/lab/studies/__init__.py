"""Studies: a grid of seeded runs, a function of one run, and a page. One runner serves them all."""
