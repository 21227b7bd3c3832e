"""What every source returns: a data set's shape, its classes, and the windows of each split."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field

from fedta.data import Reading
from fedta.data.windows import Windows
from fedta.encoders.signals import SignalEncoder, Summary
from fedta.readers.recording import TableSummary
from fedta_hardware import InputError


@dataclass(frozen=True, eq=False)
class Dataset:
    """A data set's shape, class names and splits. A split is None where the source lacks it."""

    name: str
    shape: tuple[int, ...]  # of one time step
    classes: tuple[str, ...]
    train: Windows | None
    test: Windows | None
    validation: Windows | None = None  # where the data come with their own
    _: KW_ONLY
    shape_is_least: bool = False  # found from the events: the sensor may be larger
    reading: Reading | None = None  # completed with what was found in the data
    tables: tuple[TableSummary, ...] = ()  # each client's first
    summary: Summary | None = None  # of its signals, by which clients agree on an encoder
    # Private signals have no frames until their encoder has been estimated. This then opens them again.
    reopen: Callable[[SignalEncoder], "Dataset"] | None = None
    column_order: Callable[[], tuple[str, ...]] | None = None  # gives the order of its signals in its first file
    test_people_are_new: bool = False  # of frames: their own test split names its people, and they are others
    trainees: tuple[str, ...] = ()  # whom the names of the training files name, even if those give no sample
    labels: frozenset[str] = frozenset()  # as its recordings write them, before any are merged or left out
    clients: Mapping[str, "Dataset"] = field(default_factory=dict)  # if it joins the data of [[clients]], by name

    def split(self, name: str) -> Windows:
        """Return the split called "train" or "test". Raise InputError if it has no samples."""
        windows: Windows | None = getattr(self, name)
        if not windows:
            raise InputError(f"{self.name} has no {name} samples")
        return windows
