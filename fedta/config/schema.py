"""Every setting with its default. The docstrings become the comments that `fedta init` prints."""

from statistics import median_low
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fedta.config.fields import (
    Count,
    Duration,
    NonNegative,
    Positive,
    PositiveDuration,
    Resolution,
    Section,
    Share,
    one_of,
)
from fedta.data import SOURCES
from fedta.neurons import NEURONS
from fedta.units import format_duration, step_ns
from fedta_hardware.formats import MAX_DELAY_STEPS


class DataConfig(Section):
    source: Annotated[str, one_of(SOURCES)] = "frames"
    """frames (an .npz file), synthetic or shd."""
    path: str | None = None
    """The file or folder, relative to this file. A public data set is downloaded if it is not there."""
    dt: PositiveDuration = 10_000_000
    """The step of resolution 1. Frames are taken to be at this step."""
    duration: PositiveDuration | None = None
    """Cut or fill every recording to this length. Unset, each keeps its own."""
    validation: Share = 0.1
    """The share of each class that is held out of training, and scored after every round."""


class ModelConfig(Section):
    neuron: Annotated[str, one_of(NEURONS)] = "loihi"
    """loihi."""
    hidden: list[Count] = Field(default=[512, 512], min_length=1)
    """Neurons in each hidden layer."""
    dropout: Share = 0.1
    """The share of hidden outputs dropped in training."""
    time_constant: PositiveDuration | None = None
    """The loihi neuron's initial time constant. Unset, 5% of a typical recording."""
    max_delay: Duration | None = None
    """Axonal delays between hidden layers are drawn up to this. Unset, 24% of a typical recording."""


class FederationConfig(Section):
    resolutions: list[Resolution] = Field(default=[1, 2, 4], min_length=1)
    """One entry a client: its step as a multiple of data.dt."""
    server_resolution: Resolution | None = None
    """Where models are averaged. Unset, the clients' median."""
    adaptation: Annotated[str, one_of(("none", "delta"))] | None = None
    """How dynamics move between resolutions: delta, or none (FedAvg). Unset, the neuron's own rule."""
    norm: Literal["per-resolution", "averaged"] = "per-resolution"
    """Batch-norm statistics: per-resolution, or averaged over all clients as in the FedTA paper."""
    rounds: Count = 20
    """Rounds of local training and averaging."""
    local_epochs: Count = 10
    """A client's passes over its data in each round."""


class TrainingConfig(Section):
    batch_size: Annotated[int, Field(ge=2)] = 64
    """Samples in a step."""
    learning_rate: Positive = 1e-2
    """AdamW's first rate for weights and normalisation. It falls along a cosine over all rounds."""
    weight_decay: NonNegative = 0.05
    """AdamW's decay for weights and normalisation."""
    dynamics_learning_rate: NonNegative = 1e-3
    """The first rate for the neurons' own parameters."""
    dynamics_weight_decay: NonNegative = 0.0
    """The decay for the neurons' own parameters."""


class AugmentConfig(Section):
    channel_jitter: Share = 0.05
    """Shift each sample across channels by up to this share of them. Use 0 if their order means nothing."""
    time_mask: Duration | None = None
    """Silence a stretch up to this long. Unset, 15% of a typical recording."""
    channel_mask: Share = 0.15
    """Silence a block of up to this share of the channels."""


class ExportConfig(Section):
    lava_samples: Annotated[int, Field(ge=8)] = 8
    """Test samples that Lava runs at each resolution."""


class Config(Section):
    format: Literal[1] = 1
    """The version of this file's format."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    """Decides the splits, the initial model and every random draw in training."""
    data: DataConfig = Field(default_factory=DataConfig)
    model: ModelConfig = Field(default_factory=ModelConfig)
    federation: FederationConfig = Field(default_factory=FederationConfig)
    training: TrainingConfig = Field(default_factory=TrainingConfig)
    augment: AugmentConfig = Field(default_factory=AugmentConfig)
    export: ExportConfig = Field(default_factory=ExportConfig)

    @model_validator(mode="after")
    def _fill_and_check(self) -> Self:
        federation, rules = self.federation, NEURONS[self.model.neuron].rules
        federation.server_resolution = federation.server_resolution or median_low(federation.resolutions)
        federation.adaptation = federation.adaptation or rules[0]
        if self.data.source == "frames" and not self.data.path:
            raise ValueError('data.path is missing: source = "frames" needs an .npz file')
        for resolution in self.resolutions:
            if self.data.source == "frames" and resolution != int(resolution):
                raise ValueError(f"frames cannot be split, so resolution {resolution} must be a whole number")
            if self.step_ns(resolution) < 1:
                raise ValueError(f"resolution {resolution} makes a step shorter than a nanosecond")
        if (self.model.max_delay or 0) > self._longest_delay_ns:
            raise ValueError(
                f"model.max_delay can be at most {format_duration(self._longest_delay_ns)}: "
                f"the chip holds a spike for {MAX_DELAY_STEPS} of the finest steps"
            )
        return self

    @property
    def server_resolution(self) -> float:
        assert self.federation.server_resolution is not None
        return self.federation.server_resolution

    @property
    def adaptation(self) -> str:
        assert self.federation.adaptation is not None
        return self.federation.adaptation

    @property
    def resolutions(self) -> list[float]:
        """Those that a run reports: the clients' and the server's, ascending."""
        return sorted({*self.federation.resolutions, self.server_resolution})

    @property
    def _longest_delay_ns(self) -> int:
        return MAX_DELAY_STEPS * self.step_ns(min(self.federation.resolutions))

    def step_ns(self, resolution: float) -> int:
        return step_ns(resolution, self.data.dt)

    def for_duration(self, duration_ns: int) -> Self:
        """A copy whose unset lengths of time suit recordings of this duration."""
        filled = self.model_copy(deep=True)
        model, augment = filled.model, filled.augment
        if model.time_constant is None:
            model.time_constant = max(duration_ns * 5 // 100, self.data.dt)
        if model.max_delay is None:
            model.max_delay = min(duration_ns * 24 // 100, self._longest_delay_ns)
        if augment.time_mask is None:
            augment.time_mask = duration_ns * 15 // 100
        return filled
