"""Integer networks to and from files."""

from fedta_export.netx import read_netx, write_netx

__all__ = ["read_netx", "write_netx"]
