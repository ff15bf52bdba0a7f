"""How a query differs from its context: column by column, and as a whole."""

from tabscope.drift.findings import Finding
from tabscope.drift.profile import Drift, Profile

__all__ = ["Drift", "Finding", "Profile"]
