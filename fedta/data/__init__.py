"""Data sources. A new one is a module with `load(path, reading) -> Dataset`, and a line in `SOURCES`."""

from dataclasses import dataclass

from fedta_hardware.inputs import DeltaEncoder

SOURCES = {
    "frames": "fedta.data.files.frames",
    "events": "fedta.data.files.events",
    "signals": "fedta.data.files.signals",
    "synthetic": "fedta.data.public.synthetic",
    "shd": "fedta.data.public.shd",
    "dvs-gesture": "fedta.data.public.dvs_gesture",
    "nmnist": "fedta.data.public.nmnist",
    "mnist": "fedta.data.public.mnist",
    "cifar10": "fedta.data.public.cifar10",
    "cifar10-dvs": "fedta.data.public.cifar10_dvs",
}
NEEDS_PATH = ("frames", "events", "signals")
TONIC = "tonic:"  # before the name of any of its data sets
STILL_IMAGES = ("mnist", "cifar10")
FIXED_LENGTH = ("frames", "synthetic", *STILL_IMAGES)  # their recordings' length says nothing of any one sample


@dataclass(frozen=True)
class Reading:
    """What a source must be told, as its files do not say it."""

    dt_ns: int  # of frames that come already binned, and of the encoder of still images
    encoder: str | None = None
    shape: tuple[int, ...] | None = None  # of the sensor
    time_unit: str | None = None  # where a file's header has none
    delta: DeltaEncoder | None = None  # set where tables hold sampled signals, and not events


def is_source(name: str) -> bool:
    return name in SOURCES or name.startswith(TONIC)
