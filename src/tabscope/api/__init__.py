"""What users call: computing joined to rendering."""

from tabscope.api.auditing import audit
from tabscope.api.monitoring import Monitor
from tabscope.api.result import Audit

__all__ = ["Audit", "Monitor", "audit"]
