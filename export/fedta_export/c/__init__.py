"""An integer network as C99 for a microcontroller, which gives the same spikes as the simulator."""

from fedta_export.c.network import network_part
from fedta_export.c.part import BASE_HEADER, Field, Part, Table, narrowest_type

__all__ = ["BASE_HEADER", "Field", "Part", "Table", "narrowest_type", "network_part"]
