"""A whole config: its sections, the checks between them, and the defaults that depend on other settings."""

from collections import Counter
from math import prod
from statistics import median_low
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from fedta.config.fields import Section
from fedta.config.private import check_private, with_private_recipe
from fedta.config.sections import (
    AugmentConfig,
    ChipConfig,
    ClientConfig,
    DataConfig,
    ExportConfig,
    FederationConfig,
    ModelConfig,
    PrivacyConfig,
    TrainingConfig,
)
from fedta.data import STEPPED, STILL_IMAGES, Reading
from fedta.data.limits import MAX_CHANNELS, MAX_STEPS
from fedta.neurons import DELTA, NEURONS
from fedta.support.units import format_duration, resolution_of, step_ns
from fedta_hardware.inputs import IMAGE_ENCODERS, DeltaEncoder, TableSettings
from fedta_hardware.target import FORMATS

CHANNEL_JITTER = 0.06  # the default of augment.channel_jitter, except for signals
PATHS: dict[str, Any] = {"data": {"path"}, "clients": {"__all__": {"path"}}}  # `exclude` this to dump no paths


class Config(Section):
    """All the settings of a run. docs/config.md lists them.

    A setting whose default depends on other settings is None until `for_duration` fills it in. Where a property has the
    name of such a setting, it gives the value that applies.
    """

    format: Literal[1] = 1
    """The version of this file's format."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """The seed for the data splits, the initial model and every random draw in training."""
    data: DataConfig = Field(default_factory=DataConfig)
    model: ModelConfig = Field(default_factory=ModelConfig)
    federation: FederationConfig = Field(default_factory=FederationConfig)
    training: TrainingConfig = Field(default_factory=TrainingConfig)
    augment: AugmentConfig = Field(default_factory=AugmentConfig)
    privacy: PrivacyConfig | None = None
    export: ExportConfig = Field(default_factory=ExportConfig)
    chip: ChipConfig = Field(default_factory=ChipConfig)
    clients: list[ClientConfig] = Field(default=[])

    _recipe = model_validator(mode="after")(with_private_recipe)
    _check_privacy = model_validator(mode="after")(check_private)

    @model_validator(mode="after")
    def _take_clients(self) -> Self:
        if not self.clients:
            return self
        federation, names = self.federation, Counter(client.name for client in self.clients)
        if twice := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"two [[clients]] are called {twice[0]}")
        if self.data.path:
            raise ValueError("[[clients]] have their own data, so leave data.path unset")
        if federation.clients_each > 1 or federation.shard_sizes or federation.dirichlet:
            raise ValueError("[[clients]] have their own data, so leave clients_each, shard_sizes and dirichlet unset")
        for client in self.clients:
            if client.dt % (client.data_dt or client.dt):
                raise ValueError(
                    f"frames cannot be split, so the dt of {client.name} must be a multiple of its data_dt"
                )
        federation.resolutions = [resolution_of(client.dt, self.data.dt) for client in self.clients]
        return self

    @model_validator(mode="after")
    def _check_steps(self) -> Self:
        if self.data.encoder and self.data.source not in STILL_IMAGES:
            raise ValueError(f"data.encoder is for still images ({', '.join(STILL_IMAGES)}), not {self.data.source}")
        for resolution in self.resolutions:
            if self.data.source in STEPPED and resolution != int(resolution) and not self.clients:
                raise ValueError(f"frames cannot be split, so resolution {resolution} must be a whole number")
            if self.step_ns(resolution) < 1:
                raise ValueError(f"resolution {resolution} makes a step shorter than a nanosecond")
        # A finer device may join a run that has begun. Its delays are clamped, with a warning.
        if (self.model.max_delay or 0) > self._longest_delay_ns and not self.clients:
            raise ValueError(
                f"model.max_delay can be at most {format_duration(self._longest_delay_ns)}: "
                f"the chip holds a spike for {FORMATS.max_delay_steps} of the finest steps"
            )
        return self

    @model_validator(mode="after")
    def _check_data(self) -> Self:
        data = self.data
        if data.source != "signals" and (data.columns or data.threshold or data.rate_hz):
            raise ValueError('data.columns, threshold and rate_hz are for source = "signals"')
        if data.threshold and len(data.threshold) not in (1, len(data.columns or ())):
            raise ValueError("data.threshold must be one number, or one for each of data.columns")
        if data.threshold and data.columns and len(data.threshold) == 1:
            data.threshold *= len(data.columns)
        if data.source == "signals" and self.privacy and not data.threshold:
            raise ValueError("[privacy] needs data.threshold: one estimated from the signals would leak private data")
        if (data.duration or 0) > MAX_STEPS * (finest := self.step_ns(min(self.resolutions))):
            raise ValueError(f"data.duration is over the limit of {MAX_STEPS:,} steps of {format_duration(finest)}")
        if prod(data.shape or ()) > MAX_CHANNELS:
            raise ValueError(f"data.shape is over the limit of {MAX_CHANNELS:,} channels")
        return self

    @model_validator(mode="after")
    def _check_model(self) -> Self:
        model, training = self.model, self.training
        if not model.hidden and not model.conv:
            raise ValueError("model.hidden needs at least one layer")
        if model.current_time_constant and model.neuron != "loihi":
            raise ValueError(f"model.current_time_constant is for the loihi neuron, and {model.neuron} has no current")
        if model.surrogate_height != 1 and model.neuron != "dp-lif":
            raise ValueError(f"model.surrogate_height is for the dp-lif neuron, and that of {model.neuron} is fixed")
        for key in ("activity_penalty", "quantization_aware"):
            if getattr(training, key) and not self.spiking:
                raise ValueError(f"training.{key} is for spiking neurons, and {model.neuron} does not spike")
        return self

    @model_validator(mode="after")
    def _check_federation(self) -> Self:
        federation, rules = self.federation, NEURONS[self.model.neuron].rules
        if self.adaptation not in rules:
            raise ValueError(
                f'federation.adaptation = "{self.adaptation}" does not suit model.neuron = "{self.model.neuron}". '
                f"Choose one of {', '.join(rules)}, or leave it unset."
            )
        if self.coarser_views and self.adaptation not in DELTA:
            raise ValueError(f'training.coarser_views needs the adaptation "delta" or "none", not "{self.adaptation}"')
        if self.norm == "shared" and not self.scale_input:
            raise ValueError('federation.norm = "shared" needs model.scale_input, since counts grow with the time step')
        if federation.adapt_when == "end" and len(set(federation.resolutions)) > 1:
            raise ValueError(
                f'federation.adapt_when = "end" needs clients of one resolution, not {federation.resolutions}'
            )
        clients = len(federation.resolutions) * federation.clients_each
        if federation.shard_sizes is not None and len(federation.shard_sizes) != clients:
            raise ValueError(f"federation.shard_sizes has {len(federation.shard_sizes)} entries for {clients} clients")
        if (federation.only_client or 0) >= clients:
            raise ValueError(f"federation.only_client must be a number from 0 to {clients - 1}")
        return self

    @property
    def server_resolution(self) -> float:
        """The resolution at which the server averages. By default it is the clients' median."""
        return self.federation.server_resolution or median_low(self.federation.resolutions)

    @property
    def adaptation(self) -> str:
        """The adaptation rule. By default it is the neuron's first."""
        return self.federation.adaptation or NEURONS[self.model.neuron].rules[0]

    @property
    def readout(self) -> Literal["rate", "leaky"]:
        """The kind of readout. The default depends on the neuron."""
        return self.model.readout or NEURONS[self.model.neuron].readout

    @property
    def decay(self) -> Literal["layer", "neuron"]:
        """Whether there is a decay for each layer or for each neuron. The default depends on the neuron."""
        return self.model.decay or NEURONS[self.model.neuron].decay

    @property
    def spiking(self) -> bool:
        """Whether the neuron spikes, which an export requires."""
        return NEURONS[self.model.neuron].spiking

    @property
    def quantization_aware(self) -> bool:
        """Whether training quantizes the weights. By default it does for spiking neurons with fewer than 6 bits."""
        chosen = self.training.quantization_aware
        return self.spiking and self.export.weight_bits < 6 if chosen is None else chosen

    @property
    def validation(self) -> float:
        """The share of the training data that is held out. By default a private run holds out none."""
        return (0.0 if self.privacy else 0.1) if self.data.validation is None else self.data.validation

    @property
    def batch_norm(self) -> bool:
        """Whether the layers have batch norm. By default they do, unless the run is private."""
        return self.privacy is None if self.model.batch_norm is None else self.model.batch_norm

    @property
    def scale_input(self) -> bool:
        """Whether the input is divided by the resolution. By default it is with shared statistics, or with none."""
        if self.model.scale_input is not None:
            return self.model.scale_input
        return not self.batch_norm or "shared" in (self.federation.norm, NEURONS[self.model.neuron].norm)

    @property
    def norm(self) -> Literal["shared", "per-resolution", "averaged"]:
        """How batch-norm statistics are kept. The neuron's default may share them only if the input is scaled."""
        return self.federation.norm or (NEURONS[self.model.neuron].norm if self.scale_input else "per-resolution")

    @property
    def clipping(self) -> Literal["temporal", "naive"]:
        """How private training sets its clipping norm. By default it is "temporal" for spiking neurons."""
        return (self.privacy and self.privacy.clipping) or ("temporal" if self.spiking else "naive")

    @property
    def coarser_views(self) -> float:
        """The share of batches that are coarser views. The default depends on the neuron."""
        chosen = self.training.coarser_views
        return NEURONS[self.model.neuron].coarser_views if chosen is None else chosen

    @property
    def client_resolutions(self) -> list[float]:
        """The resolution of each client, in the clients' order."""
        return self.federation.resolutions * self.federation.clients_each

    @property
    def trained_resolutions(self) -> list[float]:
        """The distinct resolutions at which clients train, in ascending order."""
        only = self.federation.only_client
        return sorted(set(self.federation.resolutions)) if only is None else [self.client_resolutions[only]]

    @property
    def resolutions(self) -> list[float]:
        """The distinct resolutions of the clients and the server, in ascending order. A run reports on these."""
        return sorted({*self.federation.resolutions, self.server_resolution})

    @property
    def _longest_delay_ns(self) -> int:
        return FORMATS.max_delay_steps * self.step_ns(min(self.federation.resolutions))

    def step_ns(self, resolution: float) -> int:
        """Return the time step of a resolution, in nanoseconds."""
        return step_ns(resolution, self.data.dt)

    def own_view_steps_ns(self, dt_ns: int) -> list[int]:
        """Return the coarser time steps at which a client trains some batches, even if no other client has them.

        They prepare the model for coarser devices. A step beyond the time constant would cost accuracy at the others.
        """
        limit_ns = self.model.time_constant if self.norm == "shared" and self.coarser_views else None
        return [step for step in (2 * dt_ns, 4 * dt_ns) if step <= (limit_ns or 0)]

    @property
    def data_paths(self) -> list[str | None]:
        """The data path of each of the [[clients]] or, without those, `data.path` alone."""
        return [client.path for client in self.clients] or [self.data.path]

    def with_paths_of(self, other: "Config") -> Self:
        """Return a copy with the data paths of `other`, since data may move after a run has begun."""
        moved, paths = self.model_copy(deep=True), {client.name: client.path for client in other.clients}
        moved.data.path = other.data.path
        for client in moved.clients:
            client.path = paths.get(client.name)
        return moved

    def reading(self, client: ClientConfig | None = None) -> Reading:
        """Return how to read the run's data or, with `client`, that client's data."""
        data, local = self.data, client or self.data
        delta = DeltaEncoder(tuple(data.columns or ()), tuple(data.threshold or ()), local.rate_hz or data.rate_hz)
        return Reading(
            (client.data_dt or client.dt) if client else data.dt,
            data.encoder,
            tuple(data.shape) if data.shape else None,
            local.time_unit or data.time_unit,
            delta if data.source == "signals" else None,
            _table_settings(local).over(_table_settings(data)),
            private=self.privacy is not None,
        )

    def with_found(self, reading: Reading | None) -> Self:
        """Return a copy with the columns, thresholds or shape found in the data, so that later data are read alike."""
        filled = self.model_copy(deep=True)
        if reading and reading.delta:
            filled.data.columns, filled.data.threshold = list(reading.delta.columns), list(reading.delta.thresholds)
        elif reading and reading.shape:
            filled.data.shape = list(reading.shape)
        return filled

    def reading_at(self, dt_ns: int) -> Reading:
        """Return how the client with this time step read its data or, if there is none, the run's way of reading."""
        return self.reading(next((client for client in self.clients if client.dt == dt_ns), None))

    def for_duration(self, duration_ns: int) -> Self:
        """Return a copy with every default filled in. Unset durations are scaled to recordings of this length."""
        filled = self.model_copy(deep=True)
        model, federation, augment = filled.model, filled.federation, filled.augment
        federation.server_resolution, federation.adaptation = self.server_resolution, self.adaptation
        model.readout, model.decay, federation.norm = self.readout, self.decay, self.norm
        filled.training.quantization_aware = self.quantization_aware
        filled.training.coarser_views = self.coarser_views
        filled.data.validation, model.batch_norm, model.scale_input = self.validation, self.batch_norm, self.scale_input
        if filled.privacy:
            filled.privacy.clipping = self.clipping
        if self.data.source in STILL_IMAGES:
            filled.data.encoder = self.data.encoder or IMAGE_ENCODERS[0]
        if augment.channel_jitter is None:
            augment.channel_jitter = 0.0 if self.data.source == "signals" else CHANNEL_JITTER
        if model.time_constant is None:
            model.time_constant = max(duration_ns * NEURONS[model.neuron].time_constant_percent // 100, self.data.dt)
        if model.max_delay is None:
            wanted_ns = duration_ns * 24 // 100 if NEURONS[model.neuron].delays else 0
            model.max_delay = min(wanted_ns, self._longest_delay_ns)
        if augment.cutmix_length is None:
            augment.cutmix_length = duration_ns // 2
        return filled


def _table_settings(section: DataConfig | ClientConfig) -> TableSettings:
    names = tuple(section.column_names) if section.column_names else None
    return TableSettings(section.skip_lines, section.header, section.time_column, names)
