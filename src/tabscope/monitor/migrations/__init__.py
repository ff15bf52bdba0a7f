"""The states of earlier releases, brought to today's format."""
