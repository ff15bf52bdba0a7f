"""From a model, a context and a query to an error estimate, a verdict and what is behind them."""
