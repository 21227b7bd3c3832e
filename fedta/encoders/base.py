"""What every encoder offers. Code outside this package asks an encoder, and never tests its kind."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError
from scipy import sparse

from fedta.readers.notes import Note
from fedta_hardware.inputs import StoredEncoder

Steps: TypeAlias = np.ndarray | sparse.sparray  # whole numbers [time step, channel]


class Chunk(NamedTuple):
    """A part of a recording, before or after an encoder. A whole file is one chunk.

    Sampled values are [sample, column], with NaN for a missing one. Events are their channels' numbers. Sound is mono
    samples without times, since its rate is fixed.
    """

    times_ns: np.ndarray
    values: np.ndarray
    end_ns: int = 0  # of a stream: nothing before this time is still to come
    last: bool = False  # the recording ends here, so an encoder must hold nothing back

    def select(self, chosen: np.ndarray | slice) -> "Chunk":
        """Return some of the samples or events."""
        return self._replace(times_ns=self.times_ns[chosen], values=self.values[chosen])


class Spectra(NamedTuple):
    """The channels that hold each column's bands in turn, as augmentation needs to know them."""

    first_channel: int
    edges_hz: tuple[float, ...]
    offsets_db: tuple[float, ...]  # the power at which each channel sends 0
    level_db: float
    lowest_rates_hz: tuple[float, ...]  # of each column, for which training is to prepare
    fewest: tuple[int, ...]  # the bands that those rates cover


def joined(chunks: Sequence[Chunk]) -> Chunk:
    """Return consecutive chunks as one."""
    if len(chunks) == 1:
        return chunks[0]
    times_ns, values, *_ = zip(*chunks, strict=True)
    return chunks[-1]._replace(times_ns=np.concatenate(times_ns), values=np.concatenate(values))


@dataclass(frozen=True)
class Encoder:
    """Turns a recording into the network's input. Its fields are its settings, and what was fitted to the data.

    That takes two steps. `push` does all that needs a memory, such as filtering, and `steps` bins what it returned. So
    one pass over a recording serves every time step.
    """

    __pydantic_config__ = ConfigDict(extra="forbid", allow_inf_nan=False)

    kind: ClassVar[str]  # its name in `ENCODERS`
    takes: ClassVar[Literal["events", "signals", "audio", "images"]]
    graded: ClassVar[bool] = False  # whether it gives measured values, and not counts of events
    keys: ClassVar[dict[str, str]] = {}  # the fields that have a key in [data]. Others are in data.encoder_settings
    defaults: ClassVar[dict[str, dict[str, Any]]] = {}  # of other settings, by section

    columns: tuple[str, ...] = ()  # the signals that it takes, once they are known

    @property
    def shape(self) -> tuple[int, ...] | None:
        """The shape of one time step, or None if that is the recordings' own."""
        return None

    @property
    def missing(self) -> str | None:
        """The setting that must still be fitted to training data, or None if nothing must."""
        return None

    @property
    def factor(self) -> float | None:
        """What an array of real values is multiplied by, if such arrays are taken as frames."""
        return None

    @property
    def decibels(self) -> float | None:
        """The decibels in one level, if levels are the logarithms of a spectrum. They are then augmented as sound."""
        return None

    @property
    def spectra(self) -> Spectra | None:
        """Where the bands of signals are, if it sends any."""
        return None

    @property
    def axes(self) -> list[tuple[int, float, float]]:
        """The channels that `augment.rotation` turns, three by three, each with its offset and the size of a level."""
        return []

    @property
    def waves(self) -> list[int]:
        """The channels that hold the waveform of pulses, which other channels measure. See `augment.swap_waves`."""
        return []

    @property
    def around_point_ns(self) -> tuple[int, int] | None:
        """The time before and after a labelled point in which it sends all about that point, if it carries the past."""
        return None

    def start(self, rate_hz: float | None) -> Any:
        """Return the state before a recording's first sample. The sample rate is always known for audio."""
        return None

    def push(self, state: Any, chunk: Chunk) -> tuple[Any, Chunk]:
        """Take the next chunk, and return the next state and what is to be binned: values if graded, or else events.

        Where a recording is cut must make no difference, and a chunk may be empty. The given state is not used again.
        """
        return state, chunk

    def steps(self, output: Chunk, edges_ns: np.ndarray, channels: int) -> Steps:
        """Bin what `push` returned into the time steps between these edges.

        This counts each channel's events, so a graded encoder must replace it.
        """
        if self.graded:
            raise NotImplementedError
        bounds = np.searchsorted(output.times_ns, edges_ns)
        steps = np.repeat(np.arange(len(edges_ns) - 1), np.diff(bounds))
        places = steps, output.values[bounds[0] : bounds[-1]]
        return sparse.coo_array((np.ones(len(steps), np.int32), places), (len(edges_ns) - 1, channels))

    def encoded(self, chunks: Iterable[Chunk], rate_hz: float | None) -> Chunk:
        """Push all of a recording, as a stream would."""
        state, outputs = self.start(rate_hz), []
        for chunk in chunks:
            state, output = self.push(state, chunk)
            outputs.append(output)
        return joined(outputs)

    def in_order(self, output: Chunk) -> Chunk:
        """Return what `push` returned in order of time, as `steps` needs it. Events may come in any order."""
        return output if self.graded else output.select(output.times_ns.argsort(stable=True))

    def remarks(self, rate_hz: float, peak: float) -> list[Note]:
        """Return what the user should know about encoding a sound with this sample rate and largest sample."""
        return []

    def check_fitted(self) -> None:
        """Raise ValueError unless the encoder is ready for use."""
        if self.missing:
            raise ValueError(f"it lacks {self.missing}")

    def stored(self) -> StoredEncoder:
        """Return the record that an export keeps, and that a device sends. `restored` is the way back."""
        return StoredEncoder(self.kind, self.graded, type(self)._adapter().dump_python(self, mode="json"))

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Return the encoder with these fields. Raise ValueError if one is unknown or impossible."""
        try:
            encoder: Self = cls._adapter().validate_python(dict(settings))
        except ValidationError as error:
            problem = error.errors()[0]
            if problem["type"] == "unexpected_keyword_argument":
                names = ", ".join(field.name for field in fields(cls))
                unknown = f'"{cls.kind}" has no setting {problem["loc"][0]}, only {names}'
                raise ValueError(f"{unknown}. Other settings need another data.encoder") from None
            place = " ".join([f'"{cls.kind}"', *map(str, problem["loc"][:1])])
            raise ValueError(f"{place}: {problem['msg'].removeprefix('Value error, ')}") from None
        return encoder

    @classmethod
    @cache
    def _adapter(cls) -> TypeAdapter[Any]:
        return TypeAdapter(cls)
