"""Optional packages, imported on first use."""

import importlib
from types import ModuleType

from tabscope.core.errors import InputError


def require(package: str, extra: str | None = None) -> ModuleType:
    """Import a package, or say which extra installs it."""
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs the {package} package: pip install 'tabscope[{extra or package}]'."
        ) from error
