"""Writing integer networks to files, and reading them back."""

from fedta_export.netx import read_netx, write_netx

__all__ = ["read_netx", "write_netx"]
