"""What `fedta simulate --output` does: it saves the last layer's output at every time step. It imports no torch."""

from io import BytesIO
from pathlib import Path

import numpy as np

from fedta.stages.given_data import NetworkInput
from fedta.support.own_files import ARRAY_MARK, OUTPUT_ARRAY, OUTPUT_TABLE
from fedta_export.atomic import write_bytes
from fedta_hardware import InputError
from fedta_sim import Frames, Simulator
from fedta_sim.score import as_stream, chunk_size

MAX_VALUES = 1 << 28
KINDS = {".npy": OUTPUT_ARRAY, ".csv": OUTPUT_TABLE}


def check_output_file(path: Path) -> None:
    """Refuse a file of an unknown kind, or to replace any but an earlier output."""
    if path.suffix.lower() not in KINDS:
        raise InputError(f"--output {path}: give the name of a file that ends in .npy or .csv")
    KINDS[path.suffix.lower()].check_replaceable(path)


def write_output(given: NetworkInput, samples: int | None, path: Path) -> str:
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
        leading = (len(steps), -1) if len(steps) > 1 else (-1,)
        np.save(content, values.reshape(*leading, *last.shape))
        # NumPy leaves spaces at the end of its header, and the mark takes their place.
        content.seek(content.getvalue().index(b" " * (len(ARRAY_MARK) - 1) + b"\n"))
        content.write(ARRAY_MARK)
    write_bytes(path, content.getvalue())
    what = ("messages" if last.neuron.graded else "spikes") if last.neuron.fires else last.neuron.variables[-1]
    return f"the last layer's {'voltage' if what == 'v' else what} at each of {len(values):,} time steps"
