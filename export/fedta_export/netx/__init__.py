"""The HDF5 files that `lava.lib.dl.netx.hdf5.Network` loads. docs/formats.md describes them."""

from fedta_export.netx.read import read_encoding, read_netx
from fedta_export.netx.write import copy_for_lava, write_netx

__all__ = ["copy_for_lava", "read_encoding", "read_netx", "write_netx"]
