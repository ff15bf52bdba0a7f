"""One run of a model on a query, with no verdict: its predictions, or its hidden states."""
