"""Data sources. A new one is a module with `load(path, reading) -> Dataset`, and a line in `SOURCES`."""

from dataclasses import dataclass

SOURCES = {
    "frames": "fedta.data.frames_file",
    "synthetic": "fedta.data.synthetic",
    "shd": "fedta.data.shd",
    "dvs-gesture": "fedta.data.dvs_gesture",
    "nmnist": "fedta.data.nmnist",
    "mnist": "fedta.data.mnist",
    "cifar10": "fedta.data.cifar10",
    "cifar10-dvs": "fedta.data.cifar10_dvs",
}
NEEDS_PATH = ("frames",)
STILL_IMAGES = ("mnist", "cifar10")
FIXED_LENGTH = ("frames", "synthetic", *STILL_IMAGES)  # their recordings' length says nothing of any one sample
ENCODERS = ("direct", "rate", "latency")  # of still images; the first is the default


@dataclass(frozen=True)
class Reading:
    """What a source must be told, as its files do not say it."""

    dt_ns: int  # of frames that come already binned, and of the encoder of still images
    encoder: str | None = None
    shape: tuple[int, ...] | None = None  # of the sensor
