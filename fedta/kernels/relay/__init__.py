"""From one layer's drive to the next one's: spiking neurons, dropout, delays and dense synapses."""

from fedta.kernels.dispatch import Operation

relay = Operation(__name__, "relay")
