"""The errors that users see as one message, without a traceback."""


class InputError(ValueError):
    """A setting, file or array that cannot be used. The message names the cause and the fix."""


class RunError(RuntimeError):
    """Work that began with good input and could not be finished."""
