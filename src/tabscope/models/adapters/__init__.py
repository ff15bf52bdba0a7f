"""One small adapter per outside library. Each wraps the library's own estimator."""
