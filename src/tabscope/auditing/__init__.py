"""From a context and a query to a verdict, with what is behind it and what to do next."""
