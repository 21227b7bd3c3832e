"""The runs of train.py as netx files and as C."""

from dataclasses import replace
from pathlib import Path

from classifier import Classifier

from fedta.encoders import restored
from fedta.runs.folder import RunFolder
from fedta.runs.model import to_folded_network
from fedta.runs.trained import open_spiking
from fedta.targets.c.sources import CSources, c_sources
from fedta.targets.netx import NETX
from fedta_export import read_netx

RATES_HZ = {"signals": 100, "audio": 16_000}


def netx_file(run: Path, resolution: float, continuous: bool = False) -> Path:
    """Write the file that `fedta export` would, without its slow check in Lava, in a folder beside the runs."""
    model = open_spiking(RunFolder(run), {})
    file = run.parent / "exports" / f"{run.name}-r{resolution}{'-continuous' if continuous else ''}" / "net.net"
    file.parent.mkdir(parents=True, exist_ok=True)
    folded = to_folded_network(model, model.config.step_ns(resolution), continuous=continuous)
    NETX.write(folded, file, model.config.export.weight_bits)
    return file


def sources_of(file: Path, takes: str) -> CSources:
    return c_sources(read_netx(file), "net", RATES_HZ.get(takes))


def in_c(file: Path, takes: str) -> Classifier:
    """Return C that takes signals in the encoder's order, as a run's recordings have them."""
    sources = sources_of(file, takes)
    columns = restored(sources.network.encoding.encoder, file).columns
    return replace(written(sources, takes, file.parent), order=[columns.index(name) for name in sources.columns])


def written(sources: CSources, takes: str, folder: Path) -> Classifier:
    """Write what an export has in src/."""
    for name, text in sources.files.items():
        (folder / name).write_text(text, encoding="utf-8")
    return Classifier(folder / f"{sources.name}.c", takes, sources.row_size, len(sources.network.classes))


def data_of(run: Path) -> Path:
    return Path(RunFolder(run).read_config().data.path)
