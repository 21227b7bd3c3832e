"""Writing one resolution's netx file, and measuring it: its accuracy, its fit, and its check in Lava."""

import logging
from pathlib import Path

import numpy as np

from fedta.config import Config
from fedta.data.windows import Windows
from fedta.model.global_model import CPU
from fedta.neurons import NEURONS
from fedta.runs.folder import RunFolder, file_hash
from fedta.runs.model import RunModel, clamped_delays, to_folded_network
from fedta.runs.rasters import Raster, raster_of
from fedta.runs.results import Decay, ResolutionEntry
from fedta.stages.simulate import Measurer
from fedta.stages.summarize import float_entry
from fedta_export import read_netx, write_netx
from fedta_hardware import IntegerNetwork
from fedta_hardware.quantize import compare_decays, quantize
from fedta_sim.lava.install import has_lava
from fedta_sim.lava.runner import LavaJob

log = logging.getLogger(__name__)


def exported_entry(
    model: RunModel,
    resolution: float,
    folder: RunFolder,
    staged: Path,
    test: Windows | None,
    install_lava: bool = True,
) -> tuple[ResolutionEntry, Raster | None]:
    """Write one resolution's netx file to `staged`, and return all that can be measured with the test data."""
    config, dt_ns, raster = model.config, model.config.step_ns(resolution), None
    entry, folded = float_entry(model, resolution, test, CPU), to_folded_network(model, dt_ns)
    write_netx(quantize(folded, config.export.weight_bits), staged)
    network = read_netx(staged)  # what is checked is the file, and not the network that was written
    entry.weight_bits, entry.calibrated, entry.sha256 = config.export.weight_bits, False, file_hash(staged)
    entry.decays = [Decay.model_validate(row) for row in compare_decays(folded, network)]
    entry.notes += filter(None, [clamped_delays(model.network_at(dt_ns))])
    _note_lost_bits(entry, network, config.export.weight_bits, config.training.sparsity)
    measurer = Measurer(entry, network, config.chip.limits())
    if recordings := test and test.at(dt_ns):
        frames = recordings.frames(dt_ns, config.data.duration)
        predictions = measurer.simulate(frames, recordings).predictions
        raster = raster_of(network, frames, recordings, predictions)
        _note_conversion(entry, config)
        # The samples for Lava are spread over the set, which may be sorted by class.
        chosen = np.unique(np.linspace(0, len(frames) - 1, min(config.export.lava_samples, len(frames))).round())
        if install_lava or has_lava():
            log.info("Checking %d samples in Lava", len(chosen))
            measurer.check_in_lava(LavaJob(staged, network, frames.select(chosen)))
        else:
            entry.warn("not checked in Lava, which is not installed. Run: fedta export RUN")
    elif test is not None:
        entry.warn("the test frames cannot be split to this step, so the file is not scored or checked")
    measurer.warn_of_misfit(folder.export_file(resolution))
    return entry, raster


def _note_lost_bits(entry: ResolutionEntry, network: IntegerNetwork, weight_bits: int, sparsity: float) -> None:
    for index, layer in enumerate(network.layers):
        pruned = sparsity * (layer is not network.layers[-1])
        if layer.weight_bits < weight_bits and (zeros := float(np.mean(layer.weight == 0))) > (1 + pruned) / 2:
            entry.warn(
                f"{zeros:.0%} of layer {index}'s weights round to zero, as the chip's bias, input and voltage "
                "allow no larger scale. Use a longer time step, or give it fewer inputs (model.conv) or, if it is the "
                "last, shorter recordings.",
            )


def _note_conversion(entry: ResolutionEntry, config: Config) -> None:
    before, after = entry.accuracy.float, entry.accuracy.quantized
    if (conversion := conversion_of(config)) and before is not None and after is not None:
        entry.conversion_loss = before - after
        entry.warn(f"converting to {conversion} takes the accuracy from {before:.1%} to {after:.1%}")


def conversion_of(config: Config) -> str:
    """Name what an export puts in place of the model's neuron and readout. The text is empty if it keeps both."""
    built_in = isinstance(NEURONS[neuron := config.model.neuron].location, str)
    changes = ["a hard reset" if built_in else "the chip's neuron"] * (neuron not in ("reset-free", "loihi"))
    changes += ["a readout without leak or softmax"] * (config.readout != "rate")
    return " and ".join(changes)
