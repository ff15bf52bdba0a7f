"""Errors, result types, progress and storage: what every other package shares."""
