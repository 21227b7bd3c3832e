"""What decides a network's structure, and how its weights are quantized."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from fedta_hardware import Geometry

if TYPE_CHECKING:
    from fedta.neurons.base import Neuron, NeuronConfig


class InputLimits(NamedTuple):
    """What one time step of the input stays within, after the network has scaled it."""

    value: float
    length: float  # Euclidean, over all channels
    dt_ns: int  # a finer step may exceed them


@dataclass(frozen=True)
class ConvSpec:
    """One convolutional or pooling layer. Only the kind "learned" has weights to train."""

    geometry: Geometry
    kind: Literal["learned", "gabor", "pool"]


@dataclass(frozen=True)
class NetworkSpec:
    """Everything that is needed to build a network. docs/config.md explains the settings behind the fields."""

    shape: tuple[int, ...]  # the shape of one input frame
    classes: int
    dt_ns: int  # the time step of resolution 1, which a new network is for
    conv: tuple[ConvSpec, ...]
    hidden: tuple[int, ...]
    neuron: "type[Neuron]"
    neuron_config: "NeuronConfig"  # handed to `neuron.from_config`, and read by nothing else
    spiking: bool
    adaptation: str
    readout: Literal["rate", "leaky"]
    readout_gain: float
    batch_norm: bool
    scale_input: bool
    input_rms: float
    dropout: float
    max_delay_ns: int
    learn_delays: bool
    graded: bool = False  # the input is measured values, whose size does not grow with the time step
    ordered: bool = True  # neighbouring channels are related
    for_streams: bool = False  # the samples are windows, and the model may run without resets
    input_delay_ns: int = 0  # if set, the first layer's synapses are fixed, and each has a delay up to this
    receptive_field: float = 1.0
    channel_delay_ns: int = 0
    input_mean: float = 0.0
    input_limits: InputLimits | None = None


@dataclass(frozen=True)
class QuantizationSpec:
    """How a network's weights become the chip's integers."""

    weight_bits: int
    input_peak: float | None  # without batch norm, the headroom for the first layer's input, in thresholds
