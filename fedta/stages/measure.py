"""Entering what an integer network does on a test set. Nothing here imports torch."""

import logging
from dataclasses import asdict

import numpy as np

from fedta.runs.results import Entry, record_counts, record_predictions
from fedta_hardware import IntegerNetwork
from fedta_hardware.fit import check_fit
from fedta_hardware.limits import ChipLimits
from fedta_hardware.placement import place
from fedta_sim import Frames, Simulator, Trace
from fedta_sim.counts import Activity, count_events
from fedta_sim.frames import Indices
from fedta_sim.lava.runner import Job
from fedta_sim.score import predict_back_to_back, score

log = logging.getLogger(__name__)


class Measurer:
    def __init__(self, entry: Entry, network: IntegerNetwork, limits: ChipLimits) -> None:
        self.entry, self.network, self.limits, self.placement = entry, network, limits, place(network, limits)
        entry["fit"] = asdict(check_fit(network, self.placement, limits))

    def simulate(self, frames: Frames, labels: Indices | None) -> Indices:
        """Returns the predictions."""
        scored = score(self.network, frames)
        if labels is not None:
            record_predictions(self.entry, "quantized", labels, scored.predictions)
            streamed = predict_back_to_back(self.network, frames) if self.network.longest_delays else scored.predictions
            self.entry["accuracy"]["back_to_back"] = float(np.mean(streamed == labels))
        unary, graded = (count_events(self.network, self.placement, scored.activity, each) for each in (False, True))
        record_counts(self.entry, "simulated", unary, graded)
        self.entry["fit"] = asdict(check_fit(self.network, self.placement, self.limits, scored.overflows))
        return scored.predictions

    def compare(self, job: Job, theirs: Trace) -> None:
        """With Lava's trace of `job`. The counts are taken from each side's own spikes."""
        simulator = Simulator(self.network)
        ours = simulator.run_back_to_back(job.frames) if job.back_to_back else simulator.run(job.frames)
        self.entry["lava"] = {"samples": len(job.frames), "mismatches": len(ours.mismatches(theirs))}
        for name, trace in (("checked", ours), ("checked_lava", theirs)):
            counts = count_events(self.network, self.placement, Activity.of(self.network, job.frames, trace))
            self.entry["counts"][name] = [*map(asdict, counts)]

    def warn_of_misfit(self, name: object) -> None:
        for problem in self.entry["fit"]["problems"]:
            log.warning("%s does not fit the chip: %s", name, problem["message"])
