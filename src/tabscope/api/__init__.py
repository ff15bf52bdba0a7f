"""What users call: computing joined to rendering."""

from tabscope.api.auditing import audit
from tabscope.api.monitoring import Monitor
from tabscope.api.result import Audit
from tabscope.api.trace_result import Trace
from tabscope.api.tracing import trace

__all__ = ["Audit", "Monitor", "Trace", "audit", "trace"]
