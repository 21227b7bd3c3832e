"""What a device without noise adds to a sum: a contribution, a score, or counts for the encoder."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from fedta.encoders.agreement import next_counts
from fedta.encoders.signals import SignalEncoder, Summary
from fedta.federation.requests import Request
from fedta.federation.scores import ScoreSheet
from fedta.federation.sums import Contribution, fault_in
from fedta.remote.device.sums import DeclinedError, Term, Vector
from fedta.remote.protocol.messages import Payload, Trained, Validated, flattened

log = logging.getLogger(__name__)


def contribution_term(request: Request, contribute: Callable[[Request], Contribution]) -> Term:
    """Return a contribution, which `contribute` makes once the request's group is known."""

    def unmasked() -> Payload:
        slots, weight, metrics = contribute(request)
        return Payload(Trained.model_validate({"weight": weight, "metrics": metrics}), flattened(slots))

    def to_mask(group: tuple[int, ...]) -> Vector:
        contribution = contribute(replace(request, group=group))
        if fault := fault_in(contribution.slots, contribution.metrics):  # under a mask, the server cannot check it
            log.warning("This device %s, and stays out of that sum.", fault)
            raise DeclinedError(fault)
        return Vector(request.sheet.encode(contribution, len(group)))

    return Term(unmasked, to_mask)


def score_term(score: Validated, dt_ns: int, steps_ns: Sequence[int]) -> Term:
    """Return the score of a device with this time step on its held-out samples."""

    def to_mask(group: tuple[int, ...]) -> Vector:
        sheet = ScoreSheet(steps_ns, group, len(score.tally))
        return Vector(sheet.encode(dt_ns, score.accuracy, score.loss, score.samples, len(group), score.tally))

    return Term(lambda: Payload(score, {}), to_mask)


def counts_term(encoder: SignalEncoder, summary: Summary, totals: Sequence[NDArray[np.int64]]) -> Term:
    """Return the counts for the next pass of the agreement on an encoder, after the passes with these totals."""

    def unmasked() -> NoReturn:
        raise DeclinedError("gives counts of its signals only under a mask")

    counts = next_counts(encoder.with_columns(summary.encoder.columns), summary, list(totals))
    return Term(unmasked, lambda _: Vector(counts))
