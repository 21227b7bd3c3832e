"""What happens to a layer's output on its way to the next layer: dropout, and then each neuron's delay."""

from fedta.kernels.dispatch import Operation

axon = Operation(__name__, "axon")
