"""The files around a C export's sources: its README, its build files and its examples."""

import re
import unicodedata
from itertools import cycle
from pathlib import Path
from typing import Any
from zlib import crc32

from fedta.encoders import restored
from fedta.encoders.signals import SignalEncoder
from fedta.support.units import format_duration
from fedta.support.version import VERSION
from fedta.targets.c.encoder import render
from fedta.targets.c.events import frames_per_step, sensor_of
from fedta.targets.c.sources import CSources
from fedta_hardware import IntegerNetwork

PRODUCTS = ("classify", "classify.exe")  # of `make`
LONGEST_STEM = 24
RESOLUTION = r"(?:\b|_)r(\d+(?:\.\d+)?)(-continuous)?$"  # at the end of a file's name, as in r2.net


def title_of(file: Path) -> str:
    """Return what a netx file's export is named after. Every run has an r2.net, so that takes its run's name."""
    folder = file.absolute().parent.resolve()
    if folder.name == "export" and re.match(RESOLUTION, file.stem):
        return f"{folder.parent.name}_{file.stem}"
    return file.stem


def identifier(title: str, network: IntegerNetwork, resolution: float | None = None) -> str:
    """Return the name of an export in C, such as watch_r2, from that of its run or file.

    It always ends in a resolution, so it is no keyword, and its header hides none of the system's.
    """
    encoding, ending = network.encoding, re.search(RESOLUTION, title)
    if ending and not resolution:
        title, resolution = title[: ending.start()], float(ending[1])
    resolution = resolution or encoding.dt_ns / (encoding.source_dt_ns or 1) or 1
    letters = "".join(each for each in unicodedata.normalize("NFKD", title).lower() if not unicodedata.combining(each))
    stem = re.sub("[^a-z0-9]+", "_", letters).strip("_")
    if len(stem) > LONGEST_STEM or not letters.isascii():  # what is left out may be all that tells two runs apart
        stem = f"{stem[:LONGEST_STEM].strip('_')}_{crc32(ascii(letters).encode()):08x}".strip("_")
    if not re.match("(?!fedta(_|$))[a-z]", stem):  # the runtime's own names begin with fedta
        stem = f"net_{stem}".strip("_")
    suffix = re.sub(r"\W", "_", f"r{resolution:g}") + ("_continuous" if network.output.continuous else "")
    return f"{stem}_{suffix}"


def project_files(sources: CSources, **figures: Any) -> dict[str, str]:
    """Return every file of the folder, by its path there. The README states the `figures`."""
    files = {f"src/{name}": text for name, text in sources.files.items()}
    files["README.md"] = render_project("README.md", sources, signals=_signals(sources), **figures)
    for name in ("Makefile", "CMakeLists.txt", "library.properties"):
        files[name] = render_project(name, sources)
    files["extras/classify.c"] = render_project("classify.c", sources)  # Arduino compiles nothing in extras/
    files["examples/Classify/Classify.ino"] = render_project("sketch.ino", sources)
    return files


def usual_form(sources: CSources) -> str:
    """Return the form of input that the network was trained on. Among counts, only frames have a rate."""
    has_rate = sources.network.encoding.rate_hz and frames_per_step(sources.network.encoding)
    return "frames" if sources.takes == "events" and has_rate else sources.takes


def render_project(file: str, sources: CSources, **more: Any) -> str:
    """Fill in the template of a file outside src/."""
    encoding = sources.network.encoding
    polarities, height, _ = sensor_of(encoding) or (1, 1, 1)
    event_fields = ["time_us", "x"]
    if height > 1:
        event_fields.append("y")
    if polarities > 1:
        event_fields.append("p")
    return render(
        f"project/{file}.j2",
        src=sources,
        name=sources.name,
        NAME=sources.name.upper(),
        version=VERSION,
        encoding=encoding,
        classes=sources.network.classes,
        form=usual_form(sources),
        takes_frames=sources.takes in ("events", "frames") and frames_per_step(encoding) is not None,
        event_fields=event_fields,
        asks=sources.schedule.mode == "points" and not sources.finds_points,
        sample_ms=(encoding.duration_ns or encoding.typical_ns or 10**9) // 10**6,
        duration=format_duration,
        text=_markdown,
        **more,
    )


def _signals(sources: CSources) -> list[tuple[str, str, float, float]]:
    """Return each column's name, unit, usual value and usual distance from that, in the order of a row."""
    encoding = sources.network.encoding
    encoder = restored(encoding.encoder, "the network")
    if not isinstance(encoder, SignalEncoder):
        return []
    units = encoding.options.units or ("",)
    signals = zip(encoder.columns, cycle(units), *encoder.usual())
    return sorted(signals, key=lambda signal: sources.columns.index(signal[0]))


def _markdown(text: str) -> str:
    """Return a user's name as Markdown that shows it and does nothing else, even in a table."""
    visible = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    if re.search(r"[`|<>\\]|^ | $|^$", visible):
        return re.sub(r"[!-/:-@\[-`{-~]", lambda mark: f"&#{ord(mark[0])};", visible)
    return f"`{visible}`"
