"""Running a netx file on a test set. Nothing here imports torch."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from fedta.data.sources import matching_test_split, open_path
from fedta_export import read_netx
from fedta_hardware.costs import CMOS_45NM, LOIHI
from fedta_sim import Simulator
from fedta_sim.counts import count_events
from fedta_sim.energy import dense_energy_joules, event_energy_joules
from fedta_sim.lava import run_lava
from fedta_sim.score import Score, score


def simulate(path: Path, data: str, backend: str, samples: int | None, data_dt_ns: int | None) -> dict[str, Any]:
    """Score the test split's first `samples`. Lava's run is also compared with our simulator's."""
    network = read_netx(path)
    encoding = network.encoding
    dataset = open_path(data, data_dt_ns or encoding.source_dt_ns)
    test = matching_test_split(dataset, encoding.shape, network.classes)
    indices = np.arange(len(test))[:samples]
    frames = test.frames(encoding.dt_ns, indices, encoding.duration_ns)

    mismatches = None
    if backend == "fast":
        scored = score(network, frames)
    else:
        trace = run_lava(path, frames)
        scored = Score(trace.predictions, count_events(network, frames, trace))
        mismatches = len(Simulator(network).run(frames).mismatches(trace))
    return {
        "backend": backend,
        "samples": len(frames),
        "accuracy": float(np.mean(scored.predictions == test.labels[indices])),
        "mismatches": mismatches,
        "predictions": scored.predictions.tolist(),
        "classes": list(network.classes),
        "energy": {
            "dense_45nm": dense_energy_joules(scored.counts),
            "simulated_45nm": event_energy_joules(scored.counts, CMOS_45NM),
            "simulated_loihi": event_energy_joules(scored.counts, LOIHI),
        },
        "counts": [asdict(layer) for layer in scored.counts],
    }
