"""From a context and a query to a verdict, with what is behind it and what to do next."""

from tabscope.assessment.assess import Assessment, Labels, Outlook, Standard, assess
from tabscope.assessment.requirements import Limits

__all__ = ["Assessment", "Labels", "Limits", "Outlook", "Standard", "assess"]
