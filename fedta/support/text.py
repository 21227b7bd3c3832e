"""These functions have moved to `fedta.support.system`."""

from fedta.support.system import command_line as command_line, read_text as read_text
