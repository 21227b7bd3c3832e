"""Data sources. A new one is a module with `load(path, dt_ns) -> Dataset`, and a line in `SOURCES`."""

SOURCES = {
    "frames": "fedta.data.frames_file",
    "synthetic": "fedta.data.synthetic",
    "shd": "fedta.data.shd",
    "dvs-gesture": "fedta.data.dvs_gesture",
    "nmnist": "fedta.data.nmnist",
}
