"""From files to batches. This module lists the data sources, and imports none of them until one is opened.

To add a source, write one module with a function `load(path, reading)` that returns a `Dataset`:

    # fedta/data/public/knocks.py
    import numpy as np

    from fedta.data.binning import Events, from_events
    from fedta.data.dataset import Dataset


    def load(path, reading):
        def read(index):  # recording `index`: each event's time in nanoseconds, and its channel
            return Events(np.array([0, 20_000_000]), np.array([0, index % 2]))

        train, test = (from_events(read, labels=np.arange(size) % 2, channels=2) for size in (40, 10))
        return Dataset("knocks", shape=(2,), classes=("same", "other"), train=train, test=test)

Then add a line to `SOURCES` below, after which a config can say `source = "knocks"`:

    "knocks": Source("fedta.data.public.knocks"),

`path` is the config's `data.path`, or None. For data that come as frames or images, use `from_frames` or
`from_images` in place of `from_events`, and set the fields of `Source` that describe them.

A public data set also defines `NAME`, which names its folder, `holds_data(folder)` and `DOWNLOADS`. Then
`--data FOLDER` recognises it, and `path` is its folder, downloaded if need be. `public/nmnist.py` is a short example.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from fedta.encoders.base import Encoder
from fedta.encoders.events import EventEncoder
from fedta_hardware.inputs import WHOLE_FILES, Selection
from fedta_hardware.read_options import GUESSED, ReadOptions


@dataclass(frozen=True)
class Source:
    """What must be known of a data source in order to check a config, before any data are opened."""

    module: str  # which has the function `load`
    needs_path: bool = False  # it reads the user's files, and has nothing to download
    stepped: bool = False  # it comes as frames at `data.dt`, so resolutions must be whole numbers
    fixed_length: bool = False  # all recordings are equally long, so a length reveals nothing of any one sample
    still_images: bool = False  # `data.encoder` turns them into events


SOURCES = {
    "frames": Source("fedta.data.files.frames", needs_path=True, stepped=True, fixed_length=True),
    "events": Source("fedta.data.files.events", needs_path=True),
    "signals": Source("fedta.data.loader", needs_path=True),
    "audio": Source("fedta.data.loader", needs_path=True),
    "synthetic": Source("fedta.data.public.synthetic", fixed_length=True),
    "shd": Source("fedta.data.public.shd"),
    "dvs-gesture": Source("fedta.data.public.dvs_gesture"),
    "nmnist": Source("fedta.data.public.nmnist"),
    "mnist": Source("fedta.data.public.mnist", stepped=True, fixed_length=True, still_images=True),
    "cifar10": Source("fedta.data.public.cifar10", stepped=True, fixed_length=True, still_images=True),
    "cifar10-dvs": Source("fedta.data.public.cifar10_dvs"),
}
TONIC = "tonic:"  # this prefix, with the name of any of Tonic's data sets, is a source too

# The names of the sources that have each property.
NEEDS_PATH = tuple(name for name, source in SOURCES.items() if source.needs_path)
STEPPED = tuple(name for name, source in SOURCES.items() if source.stepped)
FIXED_LENGTH = tuple(name for name, source in SOURCES.items() if source.fixed_length)
RECORDED = tuple(name for name in NEEDS_PATH if name not in STEPPED)  # the user's recordings, which can be cut
STILL_IMAGES = tuple(name for name, source in SOURCES.items() if source.still_images)


@dataclass(frozen=True)
class Reading:
    """The settings with which a source reads its files: what the files themselves do not say."""

    dt_ns: int  # the time step of frames that come already binned, and of the encoder of still images
    encoder: Encoder = field(default_factory=EventEncoder)
    shape: tuple[int, ...] | None = None  # of the sensor
    options: ReadOptions = GUESSED  # as the user has stated them
    private: bool = False  # then no recording may change how another is read
    protects_people: bool = False  # whether the unit of privacy is the person, and not the sample
    selection: Selection = WHOLE_FILES
    # Whose the data are: a whole run's, one client's, a client's that only tests, or given to a trained network.
    role: Literal["run", "client", "tester", "scoring"] = "run"
    every_window: bool = False  # also cut windows where there is no label. Those get the label −1
    classes: tuple[str, ...] = ()  # where the user or a network names them. They settle doubts about labels
    check_signals: bool = True  # for another unit, a stuck sensor, and a column that gives the label away
    validation_folder: bool = False  # whether a val folder, or x_val, is read. It is never trained on
    steps_ns: tuple[int, int] | None = None  # the finest and the coarsest time step, for which an encoder is chosen

    @property
    def kind(self) -> str:
        """What the user's recordings are read as: events, signals or audio."""
        return self.encoder.takes if self.encoder.takes in RECORDED else "events"

    @property
    def named_labels(self) -> tuple[str, ...]:
        """The labels that the user or a network names, if they settle whether one such as NULL is an empty cell."""
        named = (*(label for _, labels in self.selection.labels for label in labels), *self.selection.leave_out)
        settles = self.classes or any(label.lower() in ("*", "null", "na", "n/a") for label in named)
        return (*self.classes, *named) if settles else ()

    @property
    def private_hop_ns(self) -> int:
        """The time from one private window to the next. A moment may be in only one unit of privacy."""
        if self.protects_people and self.selection.hop_ns:
            return self.selection.hop_ns
        return max(self.selection.hop_ns or 0, self.selection.window_ns or 0)

    @property
    def read_options(self) -> ReadOptions:
        """What a reader needs of these settings."""
        selection, lays_out_windows = (
            self.selection,
            self.private and self.selection.window_ns and not self.selection.intervals,
        )
        return replace(
            self.options,
            label_column=selection.label_column,
            labelled_elsewhere=bool(selection.intervals),
            kind=self.kind,
            columns=self.encoder.columns,
            classes=self.named_labels,
            dt_ns=self.dt_ns,
            cuts=selection.cuts,
            private=self.private,
            private_hop_ns=self.private_hop_ns if lays_out_windows else None,
            scoring=self.role == "scoring",
            timeline=self.every_window,
            assumed_rate=bool(self.encoder.factor),
        )

    def selecting(self, **changes: Any) -> "Reading":
        """Return the reading with other values for these fields of its `selection`."""
        return replace(self, selection=replace(self.selection, **changes))

    def narrowed(self) -> "Reading":
        """Return the reading with windows cut down to their point's own part, if the encoder carries the rest.

        A readout averages over a window, and so cannot tell a labelled heartbeat from its neighbours. A window that
        ends near its point concerns what led up to it, and a private one is encoded without its past.
        """
        selection, around_ns = self.selection, self.encoder.around_point_ns
        if not (around_ns and self.steps_ns and selection.only_at_points) or self.private:
            return self
        assert selection.window_ns and selection.before_ns is not None
        window_ns = -(-sum(around_ns) // self.steps_ns[1]) * self.steps_ns[1]  # a partial step would be dropped
        after_ns = selection.window_ns - selection.before_ns
        if window_ns >= selection.window_ns or after_ns < around_ns[1] // 2:
            return self
        before_ns = max(min(selection.before_ns, around_ns[0]), window_ns - after_ns)
        return self.selecting(window_ns=window_ns, before_ns=before_ns)

    def for_every_window(self, window_ns: int, hop_ns: int | None) -> "Reading":
        """Return how to read the same recordings as windows from their start to their end, labelled or not.

        Without a hop, windows that are placed around points stay there.
        """
        return replace(self.selecting(window_ns=window_ns, hop_ns=hop_ns), every_window=True)

    def for_scoring(
        self, options: ReadOptions = GUESSED, files: str | None = None, dt_ns: int | None = None
    ) -> "Reading":
        """Return how to read data for a trained network: as its training data, but for the settings that are given."""
        chosen = self.selecting(files=files or self.selection.files)
        return replace(chosen, dt_ns=dt_ns or self.dt_ns, options=options.over(self.options), role="scoring")


def is_source(name: str) -> bool:
    """Tell whether `data.source` may have this value."""
    return name in SOURCES or name.startswith(TONIC)
