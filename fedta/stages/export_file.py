"""Writing one resolution's netx file, and measuring it: its accuracy, its fit, and its check in Lava."""

import logging
from pathlib import Path

import numpy as np

from fedta.config import Config
from fedta.config.specs import privacy_of
from fedta.data.event_windows import FOR_A_STREAM, ONLY_AT_POINTS
from fedta.data.windows import Windows
from fedta.model.global_model import CPU
from fedta.neurons import NEURONS
from fedta.runs.folder import RunFolder, file_hash
from fedta.runs.model import Model, clamped_delays, to_folded_network, to_integer_network
from fedta.runs.rasters import Raster, raster_of, save_raster
from fedta.runs.results import ContinuousEntry, Decay, ResolutionEntry, StreamCheck
from fedta.stages.simulate import Measurer
from fedta.stages.summarize import float_entry
from fedta.stages.synthetic_input import synthetic_frames
from fedta.targets.netx import NETX
from fedta_export import read_netx
from fedta_export.atomic import replacing
from fedta_hardware import InputError, IntegerNetwork
from fedta_hardware.folded import FoldedNetwork
from fedta_hardware.quantize import compare_decays
from fedta_sim.frames import Binned
from fedta_sim.lava.install import has_lava

log = logging.getLogger(__name__)

SYNTHETIC = "no test data were at hand, so the file is not scored, and its input for Lava is synthetic"


def exported_entry(
    model: Model,
    resolution: float,
    path: Path,
    staged: Path,
    test: Windows | None,
    scores: ResolutionEntry | None = None,
    install_lava: bool = True,
) -> tuple[ResolutionEntry, Raster | None]:
    """Write the file that will be `path` to `staged`, and return all that can be measured with the test data.

    `scores` is the model's `float_entry` on those data, if that is known already.
    """
    config, dt_ns, raster = model.config, model.config.step_ns(resolution), None
    entry, folded = scores or float_entry(model, resolution, test, CPU), to_folded_network(model, dt_ns)
    measurer = _written(folded, staged, entry, config)
    entry.calibrated = False
    entry.decays = [Decay.model_validate(row) for row in compare_decays(folded, measurer.network)]
    entry.notes += filter(None, [clamped_delays(model.network_at(dt_ns))])
    _note_lost_bits(entry, measurer.network, folded, config.export.weight_bits)
    if windows := test and test.at(dt_ns):
        frames = windows.frames(dt_ns, config.data.duration)
        raster = raster_of(measurer.network, frames, windows, measurer.simulate(frames, windows).predictions)
        _note_conversion(entry, config)
        _check_in_lava(measurer, staged, frames, config, install_lava)
    elif test is not None:
        entry.warn("the test frames cannot be split to this step, so the file is not scored or checked")
    elif privacy_of(config).secret:
        _check_in_lava(measurer, staged, synthetic_frames(model, dt_ns), config, install_lava)
        entry.notes.append(SYNTHETIC)
    measurer.warn_of_misfit(path)
    return entry, raster


def continuous_entry(
    model: Model, resolution: float, path: Path, staged: Path, test: Windows | None
) -> ContinuousEntry:
    """Do likewise for the network that never needs a reset, and compare it with the one that is reset each window."""
    config, dt_ns = model.config, model.config.step_ns(resolution)
    if config.reading().selection.only_at_points:
        raise InputError(f"a continuous network answers at any time, and this one {ONLY_AT_POINTS} {FOR_A_STREAM}")
    entry, windowed = ResolutionEntry.unmeasured(resolution, dt_ns), float_entry(model, resolution, test, CPU)
    measurer = _written(to_folded_network(model, dt_ns, continuous=True), staged, entry, config)
    baseline = Measurer(windowed, to_integer_network(model, dt_ns), config.chip.limits())
    if windows := test and test.at(dt_ns):
        frames = windows.frames(dt_ns, config.data.duration)
        for each in (measurer, baseline):
            each.simulate(frames, windows, back_to_back=False)
        measurer.check_in_lava(staged, frames, config.export.lava_samples)
    elif test is None and privacy_of(config).secret:
        measurer.check_in_lava(staged, synthetic_frames(model, dt_ns), config.export.lava_samples)
        entry.notes.append(SYNTHETIC)
    else:
        entry.notes.append("there were no test data for this step, so the file is not scored or checked in Lava")
    measurer.warn_of_misfit(path)
    before, after = windowed.accuracy.float, windowed.accuracy.quantized
    measured = {
        "accuracy": entry.accuracy.quantized,
        "confusion": entry.confusion.get("quantized"),
        "interval": entry.interval("quantized") if entry.test_samples else None,
        "windowed_accuracy": after,
        "quantization_loss": None if before is None or after is None else before - after,
        "power_watts": measurer.power(),
        "windowed_power_watts": baseline.power(),
        "lava": StreamCheck(steps=entry.lava.samples, mismatches=entry.lava.mismatches) if entry.lava else None,
    }
    alike = {name: value for name, value in entry if name in ContinuousEntry.model_fields}
    return ContinuousEntry.model_validate(alike | measured)


def final_entry(model: Model, resolution: float, folder: RunFolder, test: Windows | None) -> ResolutionEntry:
    """End a run across machines: export the model if its neurons spike, and return this resolution's results."""
    if not model.config.spiking:
        return float_entry(model, resolution, test, CPU)
    folder.results_file.unlink(missing_ok=True)  # of an end that is repeated, whose entries are for the old files
    path = folder.export_file(resolution)
    with replacing(path) as staged:
        # Installing Lava would contact a host that the user did not name.
        entry, raster = exported_entry(model, resolution, path, staged, test, install_lava=False)
    log.info("Wrote %s", path)
    if raster:
        save_raster(folder.raster_file(resolution), raster)
    return entry


def _written(network: FoldedNetwork, staged: Path, entry: ResolutionEntry, config: Config) -> Measurer:
    """Write the netx file, and return a measurer for what the file holds. It is the file that is checked."""
    NETX.write(network, staged, config.export.weight_bits)
    entry.weight_bits, entry.sha256 = config.export.weight_bits, file_hash(staged)
    return Measurer(entry, read_netx(staged), config.chip.limits())


def _check_in_lava(measurer: Measurer, staged: Path, frames: Binned, config: Config, install_lava: bool) -> None:
    if install_lava or has_lava():
        measurer.check_in_lava(staged, frames, config.export.lava_samples)
    else:
        measurer.entry.warn("not checked in Lava, which is not installed. Run: fedta export RUN")


def _note_lost_bits(entry: ResolutionEntry, network: IntegerNetwork, folded: FoldedNetwork, weight_bits: int) -> None:
    sparsities = [*(_negligible_share(layer.weight) for layer in folded.layers), 0.0]  # the readout is never sparse
    for index, (layer, sparsity) in enumerate(zip(network.layers, sparsities, strict=True)):
        zeros = float(np.mean(layer.weight == 0))
        if layer.weight_bits < weight_bits and zeros > (1 + sparsity) / 2:
            entry.warn(
                f"{zeros:.0%} of layer {index}'s weights round to zero, as the chip's bias, input and voltage "
                "allow no larger scale. Use a longer time step, or give it fewer inputs (model.conv) or, if it is the "
                "last, shorter recordings.",
            )


def _negligible_share(weight: np.ndarray) -> float:
    """Return the share of weights that no scale could keep, as pruned ones and the tails of fixed filters."""
    sizes = np.abs(weight).reshape(len(weight), -1)
    return float(np.mean(sizes <= sizes.max(axis=1, keepdims=True) / 256))


def _note_conversion(entry: ResolutionEntry, config: Config) -> None:
    before, after, conversion = entry.accuracy.float, entry.accuracy.quantized, conversion_of(config)
    if conversion and before is not None and after is not None:
        entry.conversion_loss = before - after
        entry.warn(f"converting to {conversion} takes the accuracy from {before:.1%} to {after:.1%}")


def conversion_of(config: Config) -> str:
    """Name what an export puts in place of the model's neuron and readout. The text is empty if it keeps both."""
    neuron, changes = config.model.neuron, []
    if neuron not in ("reset-free", "loihi"):
        changes.append("a hard reset" if isinstance(NEURONS[neuron].location, str) else "the chip's neuron")
    if config.readout != "rate":
        changes.append("a readout without leak or softmax")
    return " and ".join(changes)
