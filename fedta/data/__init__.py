"""Data sources. A new one is a module with `load(path, dt_ns) -> Dataset`, and a line in `SOURCES`."""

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
STILL_IMAGES = ("mnist", "cifar10")
FIXED_LENGTH = ("frames", "synthetic", *STILL_IMAGES)  # their recordings' length says nothing of any one sample
ENCODERS = ("direct", "rate", "latency")  # of still images; the first is the default
