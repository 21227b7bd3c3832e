"""Every setting with its default. The docstrings become the comments that `fedta init` prints."""

from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from fedta.config.fields import (
    Count,
    Duration,
    EnergyLimit,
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
    SizeLimit,
    TimeUnit,
    one_of,
    stored_only,
)
from fedta.data import SOURCES, TONIC, is_source
from fedta.data.patterns import compile_pattern, inside_the_folder
from fedta.encoders import ENCODERS
from fedta.federation.aggregators import AGGREGATORS
from fedta.neurons import DEFAULT_NEURON, NEURONS, RULES
from fedta.privacy import LEAST_DELTA, LEAST_EPSILON, MOST_DELTA, MOST_EPSILON
from fedta_hardware.read_options import NO_COLUMN
from fedta_hardware.target import LOIHI_2, Target

if TYPE_CHECKING:
    from fedta_hardware.geometry import Geometry


def _known_source(name: str) -> str:
    name = name.lower()
    if not is_source(name):
        raise ValueError(f"must be one of {', '.join(SOURCES)}; or for any of Tonic's data sets, {TONIC}NAME")
    return name


def _distinct(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        raise ValueError("must not hold a name twice")
    return names


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _label(value: object) -> object:
    return str(value).removesuffix(".0") if type(value) in (int, float) else value


def _pattern(pattern: str) -> str:
    compile_pattern(pattern)
    return inside_the_folder(pattern)


ColumnName = Annotated[str, BeforeValidator(lambda name: str(name) if type(name) is int else name)]
ColumnNames = Annotated[list[ColumnName], AfterValidator(_distinct), Field(min_length=1)]
People = Annotated[ColumnNames, BeforeValidator(_listed)]
LabelNames = Annotated[list[Annotated[str, BeforeValidator(_label)]], BeforeValidator(_listed), Field(min_length=1)]
Pattern = Annotated[str, AfterValidator(_pattern)]
ColumnOrNone = Annotated[ColumnName, AfterValidator(lambda name: name or NO_COLUMN)]


class DataConfig(Section):
    """The [data] section says where the recordings are and how they are read."""

    source: Annotated[str, AfterValidator(_known_source)] = "frames"
    """One of frames, events, signals, audio, synthetic, shd, dvs-gesture, nmnist, mnist, cifar10(-dvs), tonic:NAME."""
    path: str | None = None
    """The data's file or folder, relative to this file. A public data set is downloaded if it is not there."""
    files: Pattern | None = None
    """Which files are recordings, such as "{person}/{label}_*.wav". If unset, all, in a folder for each class."""
    label_column: Annotated[ColumnName, Field(min_length=1)] | None = None
    """The column that labels each row of a table, or "annotations" for a file's own. An empty cell is unlabelled."""
    intervals: Annotated[str, AfterValidator(inside_the_folder)] | None = None
    """A table in data.path of file, start, end and label; or "*.txt" for a label track beside each recording."""
    labels: dict[Name, LabelNames] | None = None
    """Merges and renames labels, as in { fall = ["trip", "slip*"], normal = [""] }. "" is the time without a label."""
    leave_out: LabelNames | None = None
    """The labels that give no samples. "*" stands for any text, and alone for all that data.labels does not name."""
    window: PositiveDuration | None = None
    """Cut the recordings into samples of this length. If unset, each file or labelled interval is one sample."""
    hop: PositiveDuration | None = None
    """The time from one window's start to the next. If unset, its length; half of it if "" is in data.labels."""
    before: Duration | None = None
    """Place each window around a labelled point, such as a heartbeat, so that it starts this long before the point."""
    test_people: People | None = None
    """The people who are held out as the test set. If unset, a fifth of them, unless the data have a test split."""
    dt: PositiveDuration = 10_000_000
    """The time step of resolution 1. Data that are already frames are assumed to have this time step."""
    duration: PositiveDuration | None = None
    """Cut or pad every recording to this length. If unset, each keeps its length."""
    encoder: Annotated[str, one_of(ENCODERS)] | None = None
    """For signals: value, bands, rhythm or delta; if unset, the data decide. For images: direct, rate or latency."""
    encoder_settings: dict[str, JsonValue] | None = None
    """The encoder's settings that have no key of their own, such as { bands = 64 } for audio."""
    gain_control: bool = False
    """Make audio's levels independent of its loudness. For audio the default is true; use false if loudness matters."""
    integer_audio: bool = False
    """Encode audio in whole numbers. For audio the default is true; runs from before 1.2 resample it, in floats."""
    integer_signals: bool = True
    """Compute "value" and "delta" in whole numbers, as a C export does. Runs from before 1.2 use floats."""
    validation: Share | None = None
    """The share of the people or samples that is held out and scored each round. If unset, 0.1 (0 with [privacy])."""
    validation_from: Annotated[Literal["auto", "share"], stored_only("auto")] = "auto"
    """Not a choice. It is "share" in runs from before fedta 1.2, which leave out a val folder or x_val."""
    classes: Annotated[list[ColumnName], AfterValidator(_distinct), Field(min_length=2)] | None = None
    """All class names, in the readout's order. If unset, the classes that occur in the data."""
    time_unit: TimeUnit | None = None
    """The unit of the times in events and signals, if their header gives none: s, ms, us or ns."""
    shape: Annotated[list[Count], Field(min_length=1, max_length=3)] | None = None
    """The event sensor's shape: [x], [polarity, x] or [polarity, y, x]. If unset, the smallest that fits the data."""
    columns: ColumnNames | None = None
    """The signals, by name or by a pattern such as "emg*". If unset, all numbers but times, labels and counters."""
    units: Annotated[list[str], BeforeValidator(_listed), Field(min_length=1)] | None = None
    """The unit to which files that state theirs are converted: one, or one per column. If unset, the first file's."""
    offset: Annotated[list[float], BeforeValidator(_listed), Field(min_length=1)] | None = None
    """What is subtracted from a signal: one number, or one per column. If unset, its mean, or 0 with data.scale."""
    scale: Annotated[list[Positive], BeforeValidator(_listed), Field(min_length=1)] | None = None
    """A signal's usual distance from its offset: one number, or one per column. If unset, its deviation."""
    threshold: Annotated[list[Positive], BeforeValidator(_listed), Field(min_length=1)] | None = None
    """For delta, which it selects: the change that makes an event, in each column. If unset, 1/4 of the deviation."""
    steady: list[str] | None = None
    """The columns that may hold one value, as a switch does, and are then not stuck. If unset, those that do so."""
    gravity: NonNegative | None = None
    """Gravity in the accelerometer's unit. Data in another unit are refused, unless it is 0. If unset, it is found."""
    check_signals: bool = True
    """Whether the run's own signals are checked for another unit, a stuck sensor and a column that holds the label."""
    rate_hz: Positive | None = None
    """The sample rate in Hz, for signals that have no usable time column with a known unit."""
    sheet: ColumnName | None = None
    """The name of the sheet to read in an Excel workbook. If unset, the only one with data."""
    skip_lines: Annotated[int, Field(ge=0)] | None = None
    """The number of lines above a table, which are skipped. If unset, the table is found."""
    header: bool | None = None
    """Whether a table begins with a header line. If unset, it must, unless data.column_names is set."""
    time_column: ColumnOrNone | None = None
    """The time column's header, its place counted from 1, or "" for none. If unset, it is found by name and values."""
    column_names: ColumnNames | None = None
    """Names for all columns of a table or an array that has none. With header = true, they replace a table's own."""
    person_column: ColumnOrNone = "auto"
    """The column that names each row's person, or "" for none. "auto" takes one called subject, user or the like."""
    trial_column: ColumnOrNone = "auto"
    """The column that names each row's trial, or "" if a file is one. "auto" goes by the headers and the clock."""
    channel_column: ColumnOrNone = "auto"
    """The column that names each row's channel in a long table, or "" for none. "auto" finds it."""


class ClientConfig(Section):
    """A [[clients]] entry describes one client that has its own data and time step."""

    name: Name
    """The client's name in results and messages."""
    path: str | None = None
    """The client's data file or folder, relative to this file. `fedta serve` does not need it."""
    dt: PositiveDuration
    """The time step at which the client trains."""
    data_dt: PositiveDuration | None = None
    """The time step of the client's stored frames, if that is shorter than dt. If unset, dt."""
    test_only: bool | None = None
    """Whether the client only tests the model, and does not train. If unset, it does so if it has only test data."""
    files: Pattern | None = None
    """Overrides data.files for this client."""
    time_unit: TimeUnit | None = None
    """Overrides data.time_unit for this client."""
    rate_hz: Positive | None = None
    """Overrides data.rate_hz for this client."""
    sheet: ColumnName | None = None
    """Overrides data.sheet for this client."""
    skip_lines: Annotated[int, Field(ge=0)] | None = None
    """Overrides data.skip_lines for this client."""
    header: bool | None = None
    """Overrides data.header for this client."""
    time_column: ColumnOrNone | None = None
    """Overrides data.time_column for this client."""
    column_names: ColumnNames | None = None
    """Overrides data.column_names for this client."""
    person_column: ColumnOrNone | None = None
    """Overrides data.person_column for this client."""
    trial_column: ColumnOrNone | None = None
    """Overrides data.trial_column for this client."""
    channel_column: ColumnOrNone | None = None
    """Overrides data.channel_column for this client."""


class ConvBlock(Section):
    """An entry of `model.conv` describes a convolutional or pooling layer. A size is one number, or [y, x]."""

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
        """Return this layer's geometry for an input of this shape."""
        from fedta_hardware.geometry import Geometry  # a config is checked before NumPy is imported

        (y, x), (stride_y, stride_x) = self.pool or self.kernel or (1, 1), self.pool or self.stride or (1, 1)
        (pad_y, pad_x), groups = self.padding or (0, 0), shape[0] if self.pool else 1
        return Geometry(shape, self.channels or shape[0], (y, x), (stride_y, stride_x), (pad_y, pad_x), groups=groups)


class ModelConfig(Section):
    """The [model] section describes the network."""

    neuron: Annotated[str, one_of(NEURONS)] = DEFAULT_NEURON
    """reset-free, loihi (DP-SGD's default), or the papers' lif, delta-lif, ssm, delta-ssm or dp-lif."""
    conv: list[ConvBlock] = Field(default=[])
    """Layers before the dense ones, for frames [channel, y, x], such as [{pool = 2}, {channels = 8, kernel = 3}]."""
    hidden: list[Count] = Field(default=[512, 512])
    """The number of neurons in each dense hidden layer."""
    batch_norm: bool | None = None
    """Use batch norm. Without it, each layer has a scale that needs no data. If unset, on except with [privacy]."""
    scale_input: bool | None = None
    """Divide the input counts by the resolution. If unset, on with shared statistics or without batch norm."""
    input_rms: Positive | None = None
    """Without batch norm: the root mean square of the input at resolution 1. If unset, 1; [privacy] estimates it."""
    input_mean: float | None = None
    """Found by a private run: the mean of levels or of pixels, which its fixed layers subtract."""
    input_limits: Annotated[list[Positive], Field(min_length=2, max_length=2)] | None = None
    """Found by a private run: the largest value and Euclidean length of a time step, which set the headroom."""
    input_limits_dt: PositiveDuration | None = None
    """Found by a private run: the time step at which input_limits hold."""
    input_delay: Duration | None = None
    """Found by a private run: the longest delay of its fixed first layer, in which each synapse has one."""
    readout_gain: Positive = 15.0
    """Without batch norm: how much faster the readout learns. Mean spike rates vary little, so it needs a gain."""
    dropout: Share = 0.05
    """The share of the hidden layers' outputs that is dropped in training; reset-free: for a whole sample."""
    readout: Literal["rate", "leaky"] | None = None
    """rate (linear in the mean spike rate) or leaky. If unset, leaky for the FedTA paper's neurons, else rate."""
    decay: Literal["layer", "neuron"] | None = None
    """One decay per layer, as on the chip, or per neuron. If unset, neuron for the FedTA paper's neurons."""
    states: Annotated[int, Field(ge=1, le=64)] = 4
    """The number of complex states in an ssm or delta-ssm neuron."""
    time_constant: PositiveDuration | None = None
    """The initial time constant. If unset, 4% of a typical recording (loihi, dp-lif: 2%), and at least data.dt."""
    current_time_constant: Duration = 0
    """The initial time constant of the loihi neuron's current stage. 0ms leaves that stage out."""
    surrogate_height: Positive = 1.0
    """The height of dp-lif's surrogate gradient, the privacy paper's C_surr. For the other neurons it is 1."""
    max_delay: Duration | None = None
    """The longest axonal delay between dense layers. If unset, 24% of a typical recording (papers' neurons: 0)."""
    receptive_field: Annotated[float, Field(gt=0, le=1)] | None = None
    """In a row of 64 or more channels: the share that a first-layer neuron sees. If unset, 1/3 for events, else 1."""
    channel_delay: Duration | None = None
    """In such a row, channels are delayed by 0, half and all of this in turn. If unset, max_delay / 3 for events."""
    learn_delays: bool = False
    """Train the delays. Otherwise they keep their random initial values."""


class FederationConfig(Section):
    """The [federation] section describes the clients, the rounds and the averaging."""

    resolutions: list[Resolution] = Field(default=[1, 2, 4], min_length=1)
    """Each client's time step, as a multiple of data.dt. [[clients]], or the devices that join, replace this list."""
    split: Literal["even", "person"] = "even"
    """How one data set is divided: into even shards, or into a client for each person, who take resolutions in turn."""
    people: People | None = None
    """With split = "person", the people who are clients. If unset, all who are not held out."""
    clients_each: Count = 1
    """The number of clients for each entry of resolutions."""
    server_resolution: Resolution | None = None
    """The resolution at which the server averages the models. If unset, the clients' median."""
    adaptation: Annotated[str, one_of(RULES)] | None = None
    """The rule that adapts dynamics: delta, integral, euler, or none (FedAvg). If unset, the neuron's default."""
    adapt_when: Literal["round", "end"] = "round"
    """When to adapt: in each round, or at the end (the FedTA paper's -Post methods, for clients of one resolution)."""
    norm: Literal["shared", "per-resolution", "averaged"] | None = None
    """Batch-norm statistics: shared (reset-free's default), per-resolution (the others'), or averaged (FedTA's)."""
    remeasure: bool = True
    """After the last round, the clients measure statistics again under the new weights, unless norm is averaged."""
    rounds: Count = 20
    """The number of rounds of local training and averaging."""
    local_epochs: Count = 10
    """The number of passes that a client makes over its data in each round."""
    aggregator: Annotated[str, one_of(AGGREGATORS)] = "fedexp"
    """fedavg (the weighted mean), or fedexp (a step beyond it). The default is fedavg unless batch norm is shared."""
    align_statistics: bool | None = None
    """Normalise as for all clients' data. If unset, on for graded signals, except with fedavg."""
    refit_readout: bool | None = None
    """Fit the readout in closed form at the end. If unset, where the clients' classes differ, except with fedavg."""
    weighting: Literal["size", "equal"] = "size"
    """The clients' weights in the average: size (that of their shards), or equal as in the FedTA paper."""
    secure_aggregation: bool = True
    """Mask all that clients send, so that the server sees only sums. It applies wherever 3 or more clients train."""
    participation: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The share of the clients that is drawn to train in each round. Secure aggregation draws at least 2."""
    shard_sizes: list[Positive] | None = None
    """The relative sizes of the clients' shards, such as [3, 1, 1]. If unset, they are equal."""
    dirichlet: Annotated[float, Field(ge=1e-3)] | None = None
    """Spread each class unevenly, by a Dirichlet draw of this concentration. If unset, shards are class-balanced."""
    only_client: Annotated[int, Field(ge=0)] | None = None
    """Train only the client with this index, counted from 0. It gives a baseline without federation."""


class TrainingConfig(Section):
    """The [training] section says how a client trains."""

    batch_size: Annotated[int, Field(ge=2)] = 32
    """The number of samples in a training step. With [privacy], it is their expected number."""
    optimizer: Literal["adamw", "sgd"] = "adamw"
    """The optimiser: adamw, or sgd with a momentum of 0.9."""
    learning_rate: Positive = 2e-2
    """The peak learning rate for the weights and the norms."""
    schedule: Literal["trapezoid", "cosine"] = "trapezoid"
    """The learning rates over all rounds: trapezoid (rise, hold, fall to 0), or cosine as in the FedTA paper."""
    beta2: Share = 0.99
    """AdamW's β₂: the share of its mean squared gradient that it keeps at each training step."""
    weight_decay: NonNegative = 0.01
    """The weight decay for the weights and the norms."""
    dynamics_learning_rate: NonNegative = 1e-3
    """The peak learning rate for the neurons' dynamics."""
    dynamics_weight_decay: NonNegative = 0.0
    """The weight decay for the neurons' dynamics."""
    delay_learning_rate: NonNegative = 0.01
    """The peak learning rate for learned delays, as a share of model.max_delay."""
    class_weights: dict[str, Annotated[float, Field(ge=1e-6, le=1e6)]] | None = None
    """What a miss of each class costs, such as { fall = 10 }; {} for none. If unset, a rare class costs more."""
    label_smoothing: Share | None = None
    """The share of a label that is spread over all classes. If unset, 0.1 with receptive fields and equal classes."""
    coarser_views: Share | None = None
    """The share of batches that a client bins to a coarser client's time step. If unset, 0.4 (papers' neurons: 0)."""
    freeze_statistics: bool | None = None
    """With --from: keep that model's batch-norm statistics. If unset, on for under 500 samples or an absent class."""
    sparsity: Share = 0.0
    """The share of each hidden neuron's weights that is pruned. It trades accuracy for energy; try 0.6."""
    activity_penalty: NonNegative = 0.0
    """The loss for each Hz of the hidden neurons' mean rate. The default is 0.03 × sparsity, or suits export.energy."""
    quantization_aware: bool | None = None
    """Train with the weights quantized as on the chip. If unset, on where export.weight_bits is under 6."""


class AugmentConfig(Section):
    """The [augment] section sets the random changes that training makes to each sample."""

    time_mask: Duration = 0
    """Silence a random interval of up to this length."""
    channel_mask: Share = 0.0
    """Silence a block of up to this share of the channels."""
    cutmix: Probability = 0.0
    """The probability of replacing an interval with another sample's. The labels are mixed by share of events."""
    cutmix_length: Duration | None = None
    """The longest interval that cutmix replaces. If unset, half of a typical recording."""
    time_jitter: Duration = 0
    """Move each frame in time, with this standard deviation."""
    time_stretch: Share = 0.2
    """Play each sample faster or slower, by a factor of up to e to this power. For signals, the default is 0."""
    channel_jitter: Share | None = None
    """Shift the channels by up to this share. Use 0 if their order means nothing. If unset, 0.06, or 0 for signals."""
    channel_stretch: Share = 0.08
    """Stretch a row of channels about its middle, as time_stretch does. The default is 0 for signals, 0.04 as bands."""
    gain: Annotated[float, Field(ge=0, le=3)] = 0.2
    """Scale each sample, by up to e to this power. The default is 1 for audio, 0 for signals, and 0.4 as bands."""
    channel_gain: Share = 0.3
    """Like gain, but it varies along the channels. The default is 0.9 for audio and bands, 0 for other signals."""
    upper_bands: Probability = 0.0
    """The probability of losing the bands that low sample rates lack. The default is 0.4 for audio, 0.35 for bands."""
    pauses: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    """In half of the audio samples, make up to this share of each end a pause. For audio, the default is 0.25."""
    swap_waves: Probability | None = None
    """With rhythm: the chance of another sample's waveform. If unset, 0.8 with data.before and rare classes, else 0."""
    rotation: Annotated[float, Field(ge=0, le=180)] = 0.0
    """Turn signals whose names differ only in x, y and z about a random axis, by up to this many degrees."""
    drop_time: Duration = 0
    """Silence a random interval of exactly this length."""
    drop_channels: Share = 0.0
    """Silence a block of exactly this share of the channels."""
    drop_chance: Probability = 0.5
    """The probability with which each of drop_time and drop_channels is applied."""
    noise_hz: Annotated[float, Field(ge=0, le=1000)] = 0.0
    """Add this many random events per second to each channel."""


class PrivacyConfig(Section):
    """The [privacy] section turns on differential privacy and sets its budget."""

    epsilon: Annotated[float, Field(ge=LEAST_EPSILON, le=MOST_EPSILON)]
    """The ε of each client's privacy budget, over all rounds."""
    delta: Annotated[float, Field(ge=LEAST_DELTA, le=MOST_DELTA)] = 1e-5
    """The δ of that budget. Keep it below 1/n, for n samples or people."""
    unit: Literal["sample", "person"] | None = None
    """What ε protects: one sample, or all of one person's. If unset, person where each client is one named person."""
    trains: Literal["readout", "all"] | None = None
    """readout, behind fixed layers, or all, by DP-SGD. If unset, all if you set a key of clipping or another neuron."""
    clipping: Literal["temporal", "naive"] | None = None
    """For DP-SGD: temporal (the default) widens clip_norm by the privacy paper's bound for dp-lif. naive does not."""
    clip_norm: Annotated[float, Field(ge=1e-6, le=1e6)] = 1.0
    """For DP-SGD: the largest norm that one sample's gradient may have, which is the privacy paper's C_naive."""
    repeatable: bool = False
    """Take the noise from the seed. For experiments: the run is then NOT private."""
    unclear: list[str] | None = None
    """Found by the run: what it could not estimate above the noise."""
    isolate_samples: Annotated[bool, stored_only(True)] = True
    """Not a choice. It is false in runs from before fedta 1.2, in which one sample can change how others are read."""


class ExportConfig(Section):
    """The [export] section gives a budget, and says how the float model is quantized and checked."""

    energy: EnergyLimit = None
    """The most modelled energy for a sample, with Loihi's costs, such as "20uJ". Training prunes to stay within it."""
    size: SizeLimit = None
    """The most synapse memory on the chip, such as "50kB". Training takes fewer bits, and prunes, to stay within it."""
    weight_bits: Annotated[int, Field(ge=2, le=8)] = 8
    """The number of bits in a weight, including its sign. With export.size, the default may be as low as 4."""
    input_peak: Positive | None = None
    """Without batch norm: the first layer's headroom, in thresholds. If unset, 96; [privacy] estimates it."""
    lava_samples: Annotated[int, Field(ge=8)] = 8
    """The number of test samples that Lava runs at each resolution."""
    flash_bytes: Positive | None = None
    """The most flash that a C export may take. The verdict holds each C export to this and the next two."""
    ram_bytes: Positive | None = None
    """The most RAM that a C export may take, with its stack."""
    instructions_per_second: Positive | None = None
    """The most Cortex-M4 instructions that a C export may take for each second of input."""

    @property
    def has_budget(self) -> bool:
        """Whether an energy or a size is stated, which then steers training."""
        return bool(self.energy or self.size)


class ChipConfig(Section):
    """The [chip] section gives the limits that an exported network must fit."""

    chips: Count = LOIHI_2.chips
    """The number of chips that the network may use."""
    cores: Count = LOIHI_2.cores
    """The number of cores on a chip. The limits below are for one core, and are cautious guesses."""
    neurons: Count = LOIHI_2.neurons
    """The most neurons on a core."""
    synapse_bytes: Count = LOIHI_2.synapse_bytes
    """A core's memory for weights and delays, in bytes."""
    axons: Count = LOIHI_2.axons
    """The most distinct inputs to a core."""
    populations: Count = LOIHI_2.populations
    """The most layers that may share a core."""

    def limits(self) -> Target:
        """Return these settings as `fedta_hardware` takes them."""
        return Target(**self.model_dump())
