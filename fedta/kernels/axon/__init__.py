"""From a layer's neurons to the next layer: dropout, then each neuron's delay."""

from fedta.kernels.dispatch import Operation

axon = Operation(__name__, "axon")
