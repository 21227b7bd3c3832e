"""Importing optional libraries only when they are used."""

from importlib import import_module
from types import ModuleType

from fedta_hardware.errors import InputError


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {module.split('.')[0]} ({error}). "
            f'Install it from your copy of fedta: pip install ".[{extra}]"'
        ) from None
