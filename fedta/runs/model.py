"""`Model`: the trained weights with their classes and config, and the networks for the chip that come from them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import ceil
from typing import Self

from typing_extensions import override

from fedta.config import Config
from fedta.config.specs import network_spec
from fedta.model.fold import FIXED_FEATURES_LOGIT, fold_layers, fold_readout
from fedta.model.global_model import GlobalModel, StateLayout, initial_network
from fedta.model.network import Network
from fedta.model.spec import NetworkSpec
from fedta.support.units import format_duration
from fedta_hardware import Encoding, IntegerNetwork
from fedta_hardware.folded import FoldedNetwork
from fedta_hardware.quantize import quantize
from fedta_hardware.target import FORMATS

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Model(GlobalModel):
    """A global model that also knows the config and the data that it was trained with."""

    spec: NetworkSpec = field(init=False)  # it follows from the config, so the two cannot disagree
    config: Config  # with every default filled in
    shape: tuple[int, ...]
    classes: tuple[str, ...]
    longest_ns: int  # of the training recordings; the integer readout leaves headroom for it
    typical_ns: int | None = None  # their median duration
    temperature: float | None = None  # of the confidence, if there were validation data to fit it to
    rates_hz: Sequence[tuple[int, float]] = ()  # the clients' time steps, each with the sample rate of their files
    column_order: Sequence[str] = ()  # the signals as the first training file has them, if not as in the config

    def __post_init__(self) -> None:
        object.__setattr__(self, "spec", network_spec(self.config, self.shape, len(self.classes)))

    @property
    def sample_ns(self) -> int:
        """The usual duration of a training sample."""
        window_ns = self.config.reading().selection.window_ns
        return window_ns or self.config.data.duration or self.typical_ns or self.longest_ns

    def rate_at(self, dt_ns: int) -> float | None:
        """Return the sample rate of the client whose time step is nearest to this one, if any is known."""
        nearest = min(self.rates_hz, key=lambda pair: max(pair[0] / dt_ns, dt_ns / pair[0]), default=None)
        return nearest[1] if nearest else None

    @property
    @override
    def class_weights(self) -> tuple[float, ...]:
        weights = self.config.training.class_weights
        return tuple(weights.get(name, 1.0) for name in self.classes) if weights else ()

    @override
    def integer_network(self, dt_ns: int) -> IntegerNetwork:
        return quantize(_folded(self, self.network_at(dt_ns), continuous=False), self.config.export.weight_bits)

    @classmethod
    def initial(
        cls,
        config: Config,
        shape: tuple[int, ...],
        classes: tuple[str, ...],
        longest_ns: int,
        typical_ns: int | None = None,
        network: Network | None = None,
    ) -> Self:
        """Return the model before the first round. Its weights are those of `network`, or else of the config's seed."""
        network = network or initial_network(network_spec(config, shape, len(classes)), config.seed)
        layout = StateLayout.of(network)
        parameters, _ = layout.split(network.snapshot())
        about = config, shape, classes, longest_ns, typical_ns
        if config.federation.adapt_when == "end":
            # The model stays at the clients' time step, so nothing is adapted until another one is asked for.
            return cls(layout, config.step_ns(config.client_resolutions[0]), parameters, {}, 0, *about)
        return cls(layout, config.data.dt, parameters, {}, 0, *about).moved_to(config.step_ns(config.server_resolution))


def clamped_delays(network: Network) -> str | None:
    """Return a warning if the network's time step is too fine for the chip to hold all its delays."""
    wanted = [layer.delay_steps(network.dt_ns, limit=None) for layer in network.layers]
    wanted.append(network.layers[0].synapses.delay_steps(limit=None))
    steps = [step for delays in wanted if delays is not None for step in delays.round().flatten().tolist()]
    if not (clamped := sum(step > FORMATS.max_delay_steps for step in steps)):
        return None
    finest_ns = ceil(max(steps) * network.dt_ns / FORMATS.max_delay_steps)
    return (
        f"{clamped} of {len(steps)} delays exceed the chip's {FORMATS.max_delay_steps} steps, and are clamped. "
        f"They all fit at a step of about {finest_ns / 1e6:.3g} ms or more"
    )


def to_folded_network(model: Model, dt_ns: int, continuous: bool = False) -> FoldedNetwork:
    """Return the network for this time step in the chip's form, with its weights still in float."""
    network = model.network_at(dt_ns)
    if clamped := clamped_delays(network):
        log.warning("At a step of %s, %s.", format_duration(dt_ns), clamped)
    return _folded(model, network, continuous)


def _folded(model: Model, network: Network, continuous: bool) -> FoldedNetwork:
    config, dt_ns = model.config, network.dt_ns
    read, duration_ns = config.reading_at(dt_ns), config.data.duration
    encoding = Encoding(
        model.shape,
        dt_ns,
        read.dt_ns,
        FORMATS.graded_message_bits,
        duration_ns,
        read.encoder.stored(),
        read.options,
        read.selection,
        model.sample_ns or None,
        model.longest_ns or None,
        model.rate_at(dt_ns),
        tuple(model.column_order) or None,
    )
    steps = model.sample_ns / dt_ns if continuous else -(-model.longest_ns // dt_ns)
    least_logit = FIXED_FEATURES_LOGIT if config.trains == "readout" else 0
    readout = replace(fold_readout(network, steps, continuous, least_logit), temperature=model.temperature)
    # Without batch norm, export.input_peak is for the time step of the export itself.
    measured_ns = min(model.statistics, default=dt_ns)
    return FoldedNetwork(fold_layers(network, config.export.input_peak, measured_ns), readout, encoding, model.classes)


def to_integer_network(model: Model, dt_ns: int, continuous: bool = False) -> IntegerNetwork:
    """Return the network for this time step as the chip runs it. It always starts from the float model."""
    return quantize(to_folded_network(model, dt_ns, continuous), model.config.export.weight_bits)
