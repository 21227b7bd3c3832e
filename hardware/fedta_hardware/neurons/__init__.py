"""The kinds of neuron that the chip runs. To add one, subclass `ChipNeuron` in a new module and list it here."""

from fedta_hardware.neurons.base import ChipNeuron
from fedta_hardware.neurons.cuba import Cuba
from fedta_hardware.neurons.sigma_delta import SigmaDelta

CHIP_NEURONS: dict[str, type[ChipNeuron]] = {  # by the type that a netx file gives
    "CUBA": Cuba,
    "LOIHI": Cuba,
    "SDNN": SigmaDelta,
}
