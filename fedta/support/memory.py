"""This function has moved to `fedta.support.system`."""

from fedta.support.system import keep_freed_memory as keep_freed_memory
