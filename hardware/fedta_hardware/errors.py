"""The errors that users see as one message, without a traceback."""

from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """A setting, file or array that cannot be used. The message names the cause and the fix."""


class RunError(RuntimeError):
    """Work that began with good input and could not be finished."""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional library, or raise an `InputError` that names the extra to install for `purpose`."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {module.split('.')[0]} ({error}). "
            f'Install it from your copy of fedta: pip install ".[{extra}]"'
        ) from None
