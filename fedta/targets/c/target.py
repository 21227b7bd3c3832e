"""The C export: a folder with the network and its encoder, which is compiled and checked before it is written."""

import warnings
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from typing_extensions import override

from fedta.data.windows import Windows
from fedta.support.own_folder import OwnFolder
from fedta.targets.base import DeviceOptions, ExportTarget
from fedta.targets.c import footprint
from fedta.targets.c.check import compare
from fedta.targets.c.compiler import NoCompilerError
from fedta.targets.c.cortex import measured_flash
from fedta.targets.c.project import PRODUCTS, identifier, project_files, usual_form
from fedta.targets.c.raw_input import RawInput, made_up, recordings_of
from fedta.targets.c.reference import Encoded, effort_of, encoded
from fedta.targets.c.sources import CSources, c_sources
from fedta_hardware import InputError, IntegerNetwork
from fedta_hardware.errors import RunError
from fedta_hardware.folded import FoldedNetwork
from fedta_hardware.quantize import quantize

MOST_EFFORT = 3 * 10**8  # of a check, as `effort_of` counts. That takes some seconds
MOST_EFFORT_EACH = 5 * 10**7  # of one recording, which is simulated at once. A longer one is cut
FEWEST_WINDOWS = 10  # to which it is cut
MOST_RECORDINGS = 3000  # since each takes a little time, however short it is
ESTIMATED = ("ram_bytes", "instructions_per_second")


@dataclass(frozen=True)
class Checked:
    """What the C and Python agreed on."""

    compiler: str
    recordings: int
    answers: int
    steps: int
    spikes: int
    silent_layers: list[int]


@dataclass(frozen=True)
class Figures:
    """What is known of a written export. `CEntry` in results.json explains each."""

    rate_hz: float | None
    table_bytes: int
    state_bytes: int
    flash_bytes: int
    ram_bytes: int
    neuron_updates_per_second: float | None
    synaptic_operations_per_second: float | None
    instructions_per_second: float | None
    input: Literal["test", "synthetic"]
    test_recordings: int | None
    check: Checked | None
    unchecked: str | None
    estimated: tuple[str, ...]


@dataclass(frozen=True)
class C(ExportTarget):
    """The integer network and its encoder as a folder of C99, for one device."""

    device: DeviceOptions = field(default_factory=DeviceOptions)

    @override
    def for_device(self, device: DeviceOptions) -> Self:
        return replace(self, device=device)

    @override
    def check(self, path: Path) -> None:
        OwnFolder(path).check_replaceable()

    @override
    def write(self, network: FoldedNetwork, path: Path, weight_bits: int) -> None:
        figures = self.export(self.sources(quantize(network, weight_bits), path.resolve().name), path)
        if figures.unchecked:
            warnings.warn(f"{path} is unchecked, since {figures.unchecked}.", stacklevel=3)

    def sources(self, network: IntegerNetwork, title: str, resolution: float | None = None) -> CSources:
        """Return the C of a network, named after its run or file, or raise an `InputError`. This writes nothing."""
        rate_hz, window_ns, hop_ns = self.device
        name, trained_hz = identifier(title, network, resolution), network.encoding.rate_hz
        sources = c_sources(network, name, rate_hz or trained_hz, window_ns, hop_ns)
        if rate_hz and not sources.rate_hz and (usual_form(sources) != "frames" or rate_hz != trained_hz):
            raise InputError(f"a sample rate is for signals and audio, and this network takes {usual_form(sources)}")
        return sources

    def export(self, sources: CSources, path: Path, test: Windows | None = None) -> Figures:
        """Check the C on the test samples' recordings, or else on synthetic ones, and then write its folder.

        Raise `RunError`, and write nothing, if it differs from Python in anything.
        """
        real = _some(sources, recordings_of(test, sources)) if test else []
        if not any(len(recording.ends) for recording in real):
            real = []
        recordings = real or _some(sources, made_up(usual_form(sources), sources))
        try:
            checked, unchecked = _checked(sources, recordings, path), None
        except NoCompilerError as error:
            checked, unchecked = None, str(error)
        work, flash_bytes = footprint.work_of(sources, recordings), measured_flash(sources, usual_form(sources))
        figures = Figures(
            rate_hz=sources.rate_hz,
            table_bytes=sources.table_bytes,
            state_bytes=sources.state_bytes,
            flash_bytes=flash_bytes or sources.table_bytes + footprint.code_bytes(sources),
            ram_bytes=sources.state_bytes + footprint.stack_bytes(sources),
            neuron_updates_per_second=work.per_second(work.neuron_updates),
            synaptic_operations_per_second=work.per_second(work.synaptic_operations),
            instructions_per_second=work.per_second(footprint.instructions(sources, work)),
            input="test" if real else "synthetic",
            test_recordings=int(test.recordings.max()) + 1 if test and real else None,
            check=checked,
            unchecked=unchecked,
            estimated=ESTIMATED if flash_bytes else ("flash_bytes", *ESTIMATED),
        )
        OwnFolder(path, PRODUCTS).write(project_files(sources, **asdict(figures)))
        return figures


def _some(sources: CSources, recordings: Iterable[RawInput]) -> list[Encoded]:
    """Encode as many recordings as can be checked in some seconds."""
    chosen, effort = list[Encoded](), 0
    for raw in recordings:
        recording = encoded(sources, raw)
        share = MOST_EFFORT_EACH / effort_of(sources, recording)
        if share < 1 and len(recording.ends) > FEWEST_WINDOWS:
            rows = round(len(raw.rows) * max(share, FEWEST_WINDOWS / len(recording.ends)))
            recording = encoded(sources, raw._replace(rows=raw.rows[: max(rows, 1)]))
        chosen.append(recording)
        effort += effort_of(sources, recording)
        if effort > MOST_EFFORT or len(chosen) == MOST_RECORDINGS:
            break
    return chosen


def _checked(sources: CSources, recordings: list[Encoded], path: Path) -> Checked:
    found, layers = compare(sources, recordings), sources.network.layers
    if found.differences or not found.answers:
        fault = found.differences[0] if found.differences else "it gives no answer"
        raise RunError(f"the C disagrees with our simulator: {fault}. {path} is not written. Report this as a bug.")
    silent = [index for index, layer in enumerate(layers) if layer.neuron.fires and not found.layer_spikes[index]]
    return Checked(found.compiler, found.recordings, found.answers, found.steps, int(found.layer_spikes.sum()), silent)


C_FOLDER = C("c")
