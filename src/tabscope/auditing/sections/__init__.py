"""The sections of an audit's result, a file for each."""
