"""Every setting with its default. The docstrings become the comments that `fedta init` prints."""

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fedta.config.fields import (
    Count,
    Duration,
    Margins,
    Name,
    NonNegative,
    Pair,
    Positive,
    PositiveDuration,
    Probability,
    Resolution,
    Section,
    Share,
    TimeUnit,
    one_of,
)
from fedta.data import SOURCES, TONIC, is_source
from fedta.federation.aggregators import AGGREGATORS
from fedta.neurons import NEURONS, RULES
from fedta.privacy import LEAST_DELTA, LEAST_EPSILON, MOST_DELTA, MOST_EPSILON
from fedta_hardware.inputs import IMAGE_ENCODERS
from fedta_hardware.limits import LOIHI_2, ChipLimits

if TYPE_CHECKING:
    from fedta_hardware.geometry import Geometry


def _known_source(name: str) -> str:
    if not is_source(name := name.lower()):
        raise ValueError(f"must be one of {', '.join(SOURCES)}; or for any of Tonic's data sets, {TONIC}NAME")
    return name


def _distinct(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        raise ValueError("must not hold a name twice")
    return names


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


class DataConfig(Section):
    source: Annotated[str, AfterValidator(_known_source)] = "frames"
    """frames, events or signals; or synthetic, shd, dvs-gesture, nmnist, mnist, cifar10(-dvs) or tonic:NAME."""
    path: str | None = None
    """The file or folder, relative to this file. A public data set is downloaded if it is not there."""
    dt: PositiveDuration = 10_000_000
    """The step of resolution 1. Frames are taken to be at this step."""
    duration: PositiveDuration | None = None
    """Cut or fill every recording to this length. Unset, each keeps its own."""
    encoder: Annotated[str, one_of(IMAGE_ENCODERS)] | None = None
    """How a still image becomes events: direct (the default), rate or latency. It lasts data.duration, or 8 steps."""
    validation: Share | None = None
    """The share of each class that is held out of training, and scored each round. Unset, 0.1; with [privacy], 0."""
    classes: Annotated[list[str], AfterValidator(_distinct), Field(min_length=2)] | None = None
    """All class names, in the readout's order. Unset, those that the data have."""
    time_unit: TimeUnit | None = None
    """The unit of times in events and signals, where a header gives none: s, ms, us or ns."""
    shape: Annotated[list[Count], Field(min_length=1, max_length=3)] | None = None
    """The sensor of events: [x], [polarity, x] or [polarity, y, x]. Unset, the least that holds them all."""
    columns: Annotated[list[str], AfterValidator(_distinct), Field(min_length=1)] | None = None
    """The signals to use, by their headers. Unset, every column of numbers besides the time."""
    threshold: Annotated[list[Positive], BeforeValidator(_listed), Field(min_length=1)] | None = None
    """The change in a signal that makes an event: one number, or one a column. Unset, a quarter of its deviation."""
    rate_hz: Positive | None = None
    """Samples a second, for signals without a time column."""


class ClientConfig(Section):
    name: Name
    """What results call this client."""
    path: str | None = None
    """Its own file or folder, relative to this file. `fedta serve` needs none."""
    dt: PositiveDuration
    """Its step."""
    data_dt: PositiveDuration | None = None
    """The step of its frames, if they are finer. Unset, dt."""
    time_unit: TimeUnit | None = None
    """In place of data.time_unit."""
    rate_hz: Positive | None = None
    """In place of data.rate_hz."""


class ConvBlock(Section):
    """A conv or a pool, with its batch norm and neurons. A size is one number, or [y, x]."""

    channels: Count | None = None
    kernel: Pair | None = None
    stride: Pair | None = None
    padding: Margins | None = None
    filters: Literal["gabor"] | None = None  # fixed, in place of learned ones
    pool: Pair | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        given = self.model_dump(exclude_none=True).keys()
        if given != {"pool"} and ("pool" in given or not given >= {"channels", "kernel"}):
            raise ValueError("must be {pool = 2}, or {channels = 8, kernel = 3} with optional stride, padding, filters")
        if self.filters and min(self.kernel or [0]) < 3:
            raise ValueError("needs a kernel of at least 3 for Gabor filters")
        return self

    def geometry(self, shape: tuple[int, ...]) -> "Geometry":
        from fedta_hardware.geometry import Geometry  # a config is checked before NumPy is imported

        (y, x), (stride_y, stride_x) = self.pool or self.kernel or (1, 1), self.pool or self.stride or (1, 1)
        (pad_y, pad_x), groups = self.padding or (0, 0), shape[0] if self.pool else 1
        return Geometry(shape, self.channels or shape[0], (y, x), (stride_y, stride_x), (pad_y, pad_x), groups=groups)


class ModelConfig(Section):
    neuron: Annotated[str, one_of(NEURONS)] = "loihi"
    """loihi; the FedTA paper's lif, delta-lif, ssm or delta-ssm; or the privacy paper's dp-lif."""
    conv: list[ConvBlock] = Field(default=[])
    """Blocks before the dense layers, for frames [channel, y, x]: [{pool = 2}, {channels = 8, kernel = 3}]."""
    hidden: list[Count] = Field(default=[512, 512])
    """Neurons in each dense hidden layer."""
    batch_norm: bool | None = None
    """Otherwise each layer has a scale that needs no data. Unset, on, and off with [privacy]."""
    scale_input: bool | None = None
    """Divide the input's counts by the resolution. Unset, where there is no batch norm."""
    input_rms: Positive = 1.0
    """Without batch norm: about how large a count is at resolution 1, as a root mean square."""
    readout_gain: Positive = 15.0
    """Without batch norm: how much faster the readout learns. A mean over many steps varies little, and needs this."""
    dropout: Share = 0.05
    """The share of hidden outputs dropped in training."""
    readout: Literal["rate", "leaky"] | None = None
    """rate (linear in the mean spike rate) or leaky (the paper's). Unset, rate for loihi and dp-lif, else leaky."""
    decay: Literal["layer", "neuron"] | None = None
    """One decay a layer, as the chip takes, or one a neuron. Unset, layer for loihi and dp-lif, else neuron."""
    states: Annotated[int, Field(ge=1, le=64)] = 4
    """Complex states in an ssm or delta-ssm neuron."""
    time_constant: PositiveDuration | None = None
    """The initial time constant of loihi and dp-lif. Unset, 2% of a typical recording, and at least data.dt."""
    current_time_constant: Duration = 0
    """The initial time constant of loihi's current stage. 0ms leaves that stage out."""
    surrogate_height: Positive = 1.0
    """The surrogate gradient of dp-lif near its threshold, the paper's C_surr. The other neurons have 1."""
    max_delay: Duration | None = None
    """The longest axonal delay between dense layers. Unset, 24% of a typical recording for loihi, else 0."""
    learn_delays: bool = False
    """Train the delays. Otherwise they keep their random values."""


class FederationConfig(Section):
    resolutions: list[Resolution] = Field(default=[1, 2, 4], min_length=1)
    """One entry a client: its step as a multiple of data.dt. [[clients]], or the devices that join, replace this."""
    clients_each: Count = 1
    """Repeat that list this many times."""
    server_resolution: Resolution | None = None
    """Where models are averaged. Unset, the clients' median."""
    adaptation: Annotated[str, one_of(RULES)] | None = None
    """How dynamics move between resolutions: delta, integral, euler, or none (FedAvg). Unset, the neuron's own rule."""
    adapt_when: Literal["round", "end"] = "round"
    """round, or end for the paper's -Post methods, which need clients of one resolution."""
    norm: Literal["per-resolution", "averaged"] = "per-resolution"
    """Batch-norm statistics: per-resolution, or averaged over all clients as in the FedTA paper."""
    remeasure: bool = True
    """After the last round, the clients measure per-resolution statistics again, under the averaged weights."""
    rounds: Count = 20
    """Rounds of local training and averaging."""
    local_epochs: Count = 10
    """A client's passes over its data in each round."""
    aggregator: Annotated[str, one_of(AGGREGATORS)] = "fedavg"
    """The rule that makes the next model from the clients' models. fedavg takes their weighted mean."""
    weighting: Literal["size", "equal"] = "size"
    """Average the clients by the size of their shards, or equal as in the FedTA paper."""
    participation: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The share of the clients that is drawn to train in each round."""
    shard_sizes: list[Positive] | None = None
    """Each client's share of the training set, in proportion, such as [3, 1, 1]. Unset, all alike."""
    dirichlet: Annotated[float, Field(ge=1e-3)] | None = None
    """Spread each class unevenly, by a Dirichlet draw of this concentration. Unset, shards are class-balanced."""
    only_client: Annotated[int, Field(ge=0)] | None = None
    """A baseline: only this client, counted from 0, trains on its shard."""


class TrainingConfig(Section):
    batch_size: Annotated[int, Field(ge=2)] = 32
    """Samples in a step. With [privacy], their expected number."""
    optimizer: Literal["adamw", "sgd"] = "adamw"
    """adamw, or sgd with a momentum of 0.9."""
    learning_rate: Positive = 2e-2
    """The highest rate for weights and normalisation."""
    schedule: Literal["trapezoid", "cosine"] = "trapezoid"
    """Over all rounds, the rates rise, hold and fall to 0 (trapezoid), or fall along a cosine as in the FedTA paper."""
    beta2: Share = 0.99
    """How much of its mean squared gradient AdamW keeps at each step."""
    weight_decay: NonNegative = 0.01
    """The decay for weights and normalisation."""
    dynamics_learning_rate: NonNegative = 1e-3
    """The highest rate for the neurons' own parameters."""
    dynamics_weight_decay: NonNegative = 0.0
    """The decay for the neurons' own parameters."""
    delay_learning_rate: NonNegative = 0.01
    """The highest rate for learned delays, as a share of model.max_delay."""
    coarser_views: Share | None = None
    """The share of batches that a client bins to a coarser client's step. Unset, 0.4 for loihi, else 0."""
    activity_penalty: NonNegative = 0.0
    """Added to the loss for each Hz of the hidden neurons' mean rate. It trades accuracy for energy."""
    quantization_aware: bool | None = None
    """Train with the weights as the chip will have them. Unset, where export.weight_bits is under 6."""


class AugmentConfig(Section):
    time_mask: Duration = 0
    """Silence a stretch up to this long."""
    channel_mask: Share = 0.0
    """Silence a block of up to this share of the channels."""
    cutmix: Probability = 0.0
    """The chance that a stretch is taken from another sample. The label is mixed by the share of events."""
    cutmix_length: Duration | None = None
    """That stretch is up to this long. Unset, half of a typical recording."""
    time_jitter: Duration = 0
    """Move each frame in time, with this standard deviation."""
    time_stretch: Share = 0.2
    """Play each sample faster or slower, by a factor of up to e to this power."""
    channel_jitter: Share | None = None
    """Shift across up to this share of the channels; 0 if their order means nothing. Unset, 0.06; for signals, 0."""
    channel_stretch: Share = 0.08
    """Stretch a row of channels about its middle, as time_stretch does. Use 0 if their order means nothing."""
    gain: Share = 0.2
    """Scale each sample's counts, by a factor of up to e to this power."""
    channel_gain: Share = 0.3
    """The same with a factor that changes smoothly along a row of channels."""
    drop_time: Duration = 0
    """Silence a stretch of just this length."""
    drop_channels: Share = 0.0
    """Silence a block of just this share of the channels."""
    drop_chance: Probability = 0.5
    """The chance of each of those two drops."""
    noise_hz: Annotated[float, Field(ge=0, le=1000)] = 0.0
    """Add this many random events a second to each channel."""


class PrivacyConfig(Section):
    epsilon: Annotated[float, Field(ge=LEAST_EPSILON, le=MOST_EPSILON)]
    """Each client's budget over all rounds."""
    delta: Annotated[float, Field(ge=LEAST_DELTA, le=MOST_DELTA)] = 1e-5
    """The budget's δ. Keep it under one over a client's samples."""
    clipping: Literal["temporal", "naive"] | None = None
    """temporal (the default) widens clip_norm by the paper's bound, a heuristic but for dp-lif. naive does not."""
    clip_norm: Annotated[float, Field(ge=1e-6, le=1e6)] = 1.0
    """The paper's C_naive: the longest gradient that one sample may add."""
    repeatable: bool = False
    """Take the noise from the seed, and allow data.validation. For experiments: the run is then NOT private."""


class ExportConfig(Section):
    weight_bits: Annotated[int, Field(ge=2, le=8)] = 8
    """Bits in a weight, its sign included."""
    input_peak: Positive = 96.0
    """Without batch norm: the room for the first layer's drive, in thresholds. More makes its weights coarser."""
    lava_samples: Annotated[int, Field(ge=8)] = 8
    """Test samples that Lava runs at each resolution."""


class ChipConfig(Section):
    chips: Count = LOIHI_2.chips
    """Chips that the network may spread over."""
    cores: Count = LOIHI_2.cores
    """Cores on a chip. The limits below are for one core, and are cautious guesses."""
    neurons: Count = LOIHI_2.neurons
    """Neurons."""
    synapse_bytes: Count = LOIHI_2.synapse_bytes
    """Memory for weights and delays."""
    axons: Count = LOIHI_2.axons
    """Distinct inputs."""
    populations: Count = LOIHI_2.populations
    """Layers that share the core."""

    def limits(self) -> ChipLimits:
        return ChipLimits(**self.model_dump())
