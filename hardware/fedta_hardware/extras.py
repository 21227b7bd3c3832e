"""The former home of names that are now in `fedta_hardware.errors`."""

from fedta_hardware.errors import import_extra as import_extra
