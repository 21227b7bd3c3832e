"""The HDF5 files that `lava.lib.dl.netx.hdf5.Network` loads. docs/formats.md describes them."""

from fedta_export.netx.read import read_encoding as read_encoding, read_netx as read_netx, read_shape as read_shape
from fedta_export.netx.write import copy_for_lava as copy_for_lava, write_netx as write_netx
