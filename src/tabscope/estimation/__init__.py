"""Beliefs about a query's labels, their blend, and the estimate of each metric that follows."""
