"""Pre-training, evaluation and the studies: all that trains the product, or measures it."""
