"""The stage behind `fedta export RUN --target c`. Each folder of C holds the very network of a netx file."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from fedta.runs.c_exports import LIMITS
from fedta.runs.folder import RunFolder, file_hash
from fedta.runs.model import Model, to_folded_network
from fedta.runs.results import Results
from fedta.stages.c_from_netx import written_entry
from fedta.stages.export import Export, ExportOptions, models_of
from fedta.stages.prepare import sample_rates
from fedta.support.own_files import REPORT
from fedta.targets.base import DeviceOptions
from fedta.targets.c.sources import CSources
from fedta.targets.c.target import C_FOLDER
from fedta.targets.netx import NETX
from fedta_export import read_netx


class _Plan(NamedTuple):
    sources: CSources
    netx_is_current: bool  # whether the file on record is what the model and the settings give now


def export_c(folder: RunFolder, options: ExportOptions, device: DeviceOptions) -> Results:
    """Write and check a folder of C for each resolution, and return the run's updated results.

    A netx file that is missing or outdated is exported first, since its scores are those of the C. Nothing is written
    until the C of every resolution is known to be possible.
    """
    folder.read_results()  # refuse a wrong folder before taking its lock
    REPORT.check_replaceable(folder.report_file)
    with folder.held(wait=True):
        export = Export(folder, options)
        export.check_paths()
        for resolution in export.resolutions:
            C_FOLDER.check(folder.c_folder(resolution))
            if options.unlabelled:  # calibrating writes files
                _planned(export, export.trained, resolution, device)
        models = models_of(folder, export.trained, options)
        plans = {resolution: _planned(export, model, resolution, device) for resolution, model in models.items()}

        rescores = options.data or options.overrides.keys() - {f"export.{limit.key}" for limit in LIMITS}
        export.write({r: model for r, model in models.items() if rescores or not plans[r].netx_is_current})
        for resolution, plan in plans.items():
            file, path = export.path_at(resolution), folder.c_folder(resolution)
            export.results.put_c(written_entry(plan.sources, file, path, export.test, resolution, device))
            export.record(path)
        return export.results


def _planned(export: Export, model: Model, resolution: float, device: DeviceOptions) -> _Plan:
    """Return the C of the netx file that this export would write, or raise an `InputError`."""
    config, path, continuous = model.config, export.path_at(resolution), export.options.continuous
    dt_ns = config.step_ns(resolution)
    rate_hz = model.rate_at(dt_ns)
    if not rate_hz and export.dataset and not export.options.data:  # a device or an earlier release trained it
        rate_hz = replace(model, rates_hz=sample_rates(config, export.dataset)).rate_at(dt_ns)

    def sources_of(file: Path) -> CSources:
        network = read_netx(file)
        network = replace(network, encoding=replace(network.encoding, rate_hz=rate_hz))
        return C_FOLDER.for_device(device).sources(network, export.folder.path.resolve().name, resolution)

    with TemporaryDirectory(prefix="fedta-") as name:
        file = Path(name, path.name)
        NETX.write(to_folded_network(model, dt_ns, continuous), file, config.export.weight_bits)
        sources, sha256 = sources_of(file), file_hash(file)
    recorded = export.results.netx_hash(resolution, continuous)
    if not (path.is_file() and file_hash(path) == recorded):
        return _Plan(sources, False)
    # A file in an earlier format may hold the same network. It is then kept, and so are its scores.
    return _Plan(sources, sha256 == recorded or sources_of(path).files == sources.files)
