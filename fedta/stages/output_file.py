"""What `fedta simulate --output` does: it saves the last layer's output at every time step. It imports no torch."""

from io import BytesIO
from pathlib import Path

import numpy as np

from fedta.stages.given_data import Given
from fedta_export.atomic import write_bytes
from fedta_hardware import InputError
from fedta_sim import Frames, Simulator
from fedta_sim.score import as_stream, chunk_size

MAX_VALUES = 1 << 28


def check_output_file(path: Path, *inputs: Path) -> None:
    """Refuse a file of an unknown kind, or one that the command reads."""
    if path.suffix.lower() not in (".npy", ".csv") or path.is_dir():
        raise InputError(f"--output {path}: give the name of a file that ends in .npy or .csv")
    if path.exists() and any(
        each.exists() and each.resolve() in (path.resolve(), *path.resolve().parents) for each in inputs
    ):
        raise InputError(f"--output {path} would replace a file of the input. Choose another name.")


def write_output(given: Given, samples: int | None, path: Path) -> str:
    """Write the output for the first `samples`, and return a description of what the file holds."""
    network, frames = given.network, given.frames(samples)
    if network.output.continuous and given.spans_seconds():
        frames = as_stream(frames)[0]
    last, lengths, is_table = network.layers[-1], frames.lengths, path.suffix.lower() == ".csv"
    if (size := int(lengths.sum()) * last.outputs) > MAX_VALUES:
        raise InputError(f"--output would hold {size:,} values, and the limit is {MAX_VALUES:,}. Use --samples.")
    if np.ptp(lengths) and not is_table:
        raise InputError(
            f"--output {path}: the samples differ in length, which one array cannot hold. Use a .csv file."
        )
    simulator, chunks = Simulator(network), frames.chunks(chunk_size(network, int(lengths.max())))
    steps = Frames.concatenate([simulator.run(chunk, history=True).output_steps(network) for chunk in chunks])
    values, content = steps.counts.toarray(), BytesIO()
    if is_table:
        sample = np.repeat(np.arange(len(steps)), lengths)
        header = ",".join(["sample", "step", *(f"output_{n}" for n in range(last.outputs))])
        rows = np.c_[sample, np.arange(len(values)) - steps.starts[sample], values]
        np.savetxt(content, rows, "%d", ",", header=header, comments="")
    else:
        np.save(content, values.reshape(*[len(steps)] * (len(steps) > 1), -1, *last.shape))
    write_bytes(path, content.getvalue())
    what = ("messages" if last.neuron.graded else "spikes") if last.neuron.fires else last.neuron.variables[-1]
    return f"the last layer's {'voltage' if what == 'v' else what} at each of {len(values):,} time steps"
