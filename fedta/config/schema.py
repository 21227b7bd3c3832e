"""A whole config: its sections, the checks between them, and the defaults that depend on other settings."""

from collections import Counter
from itertools import cycle, islice
from statistics import median_low
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from fedta.config.fields import Section
from fedta.config.private import check_private
from fedta.config.reading import check_encoder, check_selection, class_of_encoder, encoder_of, reading_of, store_encoder
from fedta.config.recipes import apply_recipes, with_recipes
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
from fedta.encoders.base import Encoder
from fedta.model import INPUT_PEAK
from fedta.neurons import DEFAULT_NEURON, DELTA, NEURONS
from fedta.secure.group import FEWEST_MASKED
from fedta.support.units import format_duration, resolution_of, step_ns
from fedta_hardware.target import FORMATS

RECEPTIVE_FIELD = 0.33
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

    _unused: tuple[str, ...] = PrivateAttr(default=())

    _recipe = model_validator(mode="after")(with_recipes)
    _check_privacy = model_validator(mode="after")(check_private)

    def __eq__(self, other: object) -> bool:
        """Compare the settings, and not the note of unused keys."""
        return isinstance(other, Config) and vars(self) == vars(other)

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
        if federation.split != "even":
            raise ValueError("[[clients]] have their own data, so leave federation.split unset")
        for client in self.clients:
            if client.dt % (client.data_dt or client.dt):
                raise ValueError(
                    f"frames cannot be split, so the dt of {client.name} must be a multiple of its data_dt"
                )
        federation.resolutions = [resolution_of(client.dt, self.data.dt) for client in self.clients]
        return self

    @model_validator(mode="after")
    def _check_steps(self) -> Self:
        for resolution in self.resolutions:
            if self.data.source in STEPPED and resolution != int(resolution) and not self.clients:
                raise ValueError(f"frames cannot be split, so resolution {resolution} must be a whole number")
            if self.step_ns(resolution) < 1:
                raise ValueError(f"resolution {resolution} makes a step shorter than a nanosecond")
        # A finer device may join a run that has begun. Its delays are clamped, with a warning.
        if (self.model.max_delay or 0) > self.longest_delay_ns and not self.clients:
            raise ValueError(
                f"model.max_delay can be at most {format_duration(self.longest_delay_ns)}: "
                f"the chip holds a spike for {FORMATS.max_delay_steps} of the finest steps"
            )
        return self

    _check_encoder = model_validator(mode="after")(check_encoder)
    _check_selection = model_validator(mode="after")(check_selection)

    @model_validator(mode="after")
    def _check_event_settings(self) -> Self:
        """Refuse the settings that only suit events, where the input is graded values."""
        if not self.encoder_class.graded:
            return self
        signals = self.data.source == "signals"
        hint = '. To turn signals into events, set data.encoder = "delta"' if signals else ""
        if self.augment.noise_hz:
            raise ValueError(f"augment.noise_hz adds events, and this input is graded values{hint}")
        if signals and not (self.data.encoder or self.data.scale):
            if len(self.data.shape or ()) > 1:
                raise ValueError(f"data.shape has several axes, and graded values have one{hint}")
            for client in self.clients:
                if (client.path or "").lower().endswith(".npz"):
                    raise ValueError(f"{client.name} has frames of events, and this input is graded values{hint}")
        return self

    @model_validator(mode="after")
    def _check_model(self) -> Self:
        model, training = self.model, self.training
        if not model.hidden and not model.conv:
            raise ValueError("model.hidden needs at least one layer")
        if model.current_time_constant and model.neuron != "loihi":
            raise ValueError(
                f'model.current_time_constant needs model.neuron = "loihi", since {model.neuron} has no current'
            )
        if model.surrogate_height != 1 and model.neuron != "dp-lif":
            raise ValueError(f"model.surrogate_height is for the dp-lif neuron, and that of {model.neuron} is fixed")
        for key in ("activity_penalty", "quantization_aware"):
            if getattr(training, key) and not self.spiking:
                raise ValueError(f"training.{key} is for spiking neurons, and {model.neuron} does not spike")
        for key in ("energy", "size"):
            if getattr(self.export, key) and not self.spiking:
                raise ValueError(f"export.{key} is a budget on the chip, where {model.neuron} neurons cannot run")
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
        for key in ("align_statistics", "refit_readout"):
            if getattr(federation, key) and not self.shares_statistics:
                raise ValueError(f'federation.{key} needs batch norm, with federation.norm = "shared"')
        if federation.refit_readout and self.readout != "rate":
            raise ValueError('federation.refit_readout needs model.readout = "rate"')
        if federation.adapt_when == "end" and len(set(federation.resolutions)) > 1:
            raise ValueError(
                f'federation.adapt_when = "end" needs clients of one resolution, not {federation.resolutions}'
            )
        if federation.people and federation.split != "person":
            raise ValueError('federation.people is for split = "person"')
        if federation.split == "person" and (
            federation.clients_each > 1 or federation.shard_sizes or federation.dirichlet
        ):
            raise ValueError(
                'split = "person" decides the shards, so leave clients_each, shard_sizes and dirichlet unset'
            )
        if federation.split == "person" and not federation.people:  # the data will tell how many clients there are
            return self
        clients = len(self.client_resolutions)
        if federation.shard_sizes is not None and len(federation.shard_sizes) != clients:
            raise ValueError(f"federation.shard_sizes has {len(federation.shard_sizes)} entries for {clients} clients")
        if (federation.only_client or 0) >= clients:
            raise ValueError(f"federation.only_client must be a number from 0 to {clients - 1}")
        return self

    @property
    def server_resolution(self) -> float:
        """The resolution at which the server averages. By default it is the clients' median."""
        listed = self.federation.resolutions
        training = [r for r, client in zip(listed, self.clients, strict=False) if not client.test_only]
        return self.federation.server_resolution or median_low(training or listed)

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
    def encoder_class(self) -> type[Encoder]:
        """The kind of encoder. The default depends on the source."""
        return class_of_encoder(self.data)

    @property
    def encoder(self) -> Encoder:
        """The encoder, as far as the settings state it. In a run's stored config, it is fitted."""
        return encoder_of(self.data)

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
    def shares_statistics(self) -> bool:
        """Whether one set of batch-norm statistics serves all clients and time steps."""
        return self.batch_norm and self.norm == "shared"

    @property
    def corrects_for_clients(self) -> bool:
        """Whether, by default, training corrects for the differences between clients."""
        plain = self.federation.aggregator == "fedavg" or self.training.freeze_statistics
        return self.shares_statistics and not plain and len(self.training_clients) > 1

    @property
    def secure_aggregation(self) -> bool:
        """Whether the server sees only sums. That takes a group, since in a pair each could work out the other."""
        return self.federation.secure_aggregation and len(self.training_clients) >= FEWEST_MASKED

    @property
    def trains(self) -> Literal["readout", "all"] | None:
        """What a private run trains. By default it is the readout, unless a setting asks for DP-SGD."""
        if self.privacy is None:
            return None
        if self.privacy.trains:
            return self.privacy.trains
        clips = self.privacy.clipping or "clip_norm" in self.privacy.model_fields_set
        return "all" if clips or self.model.neuron != DEFAULT_NEURON else "readout"

    @property
    def unit(self) -> Literal["sample", "person"] | None:
        """What a private run protects. By default it is the person where each is a client, and DP-SGD is not used."""
        if self.privacy is None:
            return None
        people_are_clients = self.federation.split == "person" and self.trains == "readout"
        return self.privacy.unit or ("person" if people_are_clients else "sample")

    @property
    def unused_keys(self) -> tuple[str, ...]:
        """The keys that were stated and then dropped, as only the readout is trained."""
        return self._unused

    @property
    def clipping(self) -> Literal["temporal", "naive"]:
        """How private training sets its clipping norm. By default it is "temporal" for spiking neurons."""
        return (self.privacy and self.privacy.clipping) or ("temporal" if self.spiking else "naive")

    @property
    def isolates_samples(self) -> bool:
        """Whether no sample may change how another is read, or which client gets it."""
        return bool(self.privacy and self.privacy.isolate_samples)

    @property
    def coarser_views(self) -> float:
        """The share of batches that are coarser views. The default depends on the neuron."""
        chosen = self.training.coarser_views
        return NEURONS[self.model.neuron].coarser_views if chosen is None else chosen

    @property
    def client_resolutions(self) -> list[float]:
        """The resolution of each client, in the clients' order."""
        listed, people = self.federation.resolutions, self.federation.people
        return list(islice(cycle(listed), len(people))) if people else listed * self.federation.clients_each

    @property
    def client_names(self) -> list[str]:
        """The name of each client, where clients are devices or people. Even shards have none."""
        return [client.name for client in self.clients] or self.federation.people or []

    def client_name(self, index: int) -> str:
        """Return what the results call the client with this index."""
        return self.client_names[index] if self.client_names else f"client {index}"

    @property
    def training_clients(self) -> list[int]:
        """The index of each client that trains."""
        testers = {index for index, client in enumerate(self.clients) if client.test_only}
        indices = range(len(self.client_resolutions))
        return [index for index in indices if index not in testers and self.federation.only_client in (None, index)]

    @property
    def trained_resolutions(self) -> list[float]:
        """The distinct resolutions at which clients train, in ascending order."""
        resolutions = self.client_resolutions
        return sorted({resolutions[index] for index in self.training_clients} or set(resolutions))

    @property
    def resolutions(self) -> list[float]:
        """The distinct resolutions of the clients and the server, in ascending order. A run reports on these."""
        return sorted({*self.federation.resolutions, self.server_resolution})

    @property
    def longest_delay_ns(self) -> int:
        """The longest delay that the chip can hold at the finest of the clients' time steps."""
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

    def changed(self, section: str, **values: Any) -> Self:
        """Return a copy with other values for these keys of one section. They are not checked."""
        return self.model_copy(update={section: getattr(self, section).model_copy(update=values)})

    def reading(self, client: ClientConfig | None = None) -> Reading:
        """Return how to read the run's data or, with `client`, that client's data."""
        return reading_of(self, client)

    def with_found(self, reading: Reading | None) -> Self:
        """Return a copy with the encoder, shape and test people found in the data, so later data are read alike."""
        filled = self.model_copy(deep=True)
        if reading is None:
            return filled
        if reading.encoder.shape:
            filled = self.with_encoder(reading.encoder)
        elif reading.shape:
            filled.data.shape = list(reading.shape)
        if not (reading.selection.test_people and self.data.test_people):  # a device may lack those stated
            filled.data.test_people = list(reading.selection.test_people or ()) or None
        filled.data.units = list(reading.options.units or ()) or self.data.units
        filled.data.label_column = reading.selection.label_column
        filled.data.leave_out = list(reading.selection.leave_out) or None
        return filled

    def with_encoder(self, encoder: Encoder) -> Self:
        """Return a copy with the encoder of signals on which the clients have agreed."""
        filled = self.model_copy(deep=True)
        store_encoder(filled.data, encoder)
        if filled.encoder.kind != self.encoder.kind:
            apply_recipes(filled)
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
        measured = self.data.source == "signals" and self.encoder.graded
        if federation.align_statistics is None and self.corrects_for_clients and measured:
            federation.align_statistics = True  # stored, since a device cannot count the clients
        if filled.privacy:
            filled.privacy.trains, filled.privacy.unit = self.trains, self.unit
            filled.privacy.clipping = self.clipping if self.trains == "all" else None
        else:  # a private run estimates them
            model.input_rms, filled.export.input_peak = model.input_rms or 1.0, self.export.input_peak or INPUT_PEAK
        if self.data.source in STILL_IMAGES:
            filled.data.encoder = self.encoder.kind
        if augment.channel_jitter is None:
            augment.channel_jitter = 0.0 if self.data.source == "signals" else CHANNEL_JITTER
        if model.time_constant is None:
            model.time_constant = max(duration_ns * NEURONS[model.neuron].time_constant_percent // 100, self.data.dt)
        if model.max_delay is None:
            wanted_ns = duration_ns * 24 // 100 if NEURONS[model.neuron].delays else 0
            model.max_delay = min(wanted_ns, self.longest_delay_ns)
        in_bands = filled._sees_bands()
        if model.receptive_field is None:
            model.receptive_field = RECEPTIVE_FIELD if in_bands else 1.0
        if model.channel_delay is None:  # a single hidden layer has no other delays, and some tools import none
            model.channel_delay = model.max_delay // 3 if in_bands and len(model.hidden) > 1 else 0
        if augment.cutmix_length is None:
            augment.cutmix_length = duration_ns // 2
        return filled

    def _sees_bands(self) -> bool:
        """Tell whether the default neuron gets events from channels in a meaningful order, as a cochlea's are."""
        events = not (self.encoder.graded or self.data.source in STILL_IMAGES or self.model.conv)
        usual = self.model.neuron == DEFAULT_NEURON and self.batch_norm and not self.privacy
        return bool(events and usual and self.augment.channel_jitter)
