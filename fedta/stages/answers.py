"""A network's answer for each window of a long recording, for a timeline or a stream. It imports no torch."""

import logging
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fedta.support.units import format_duration
from fedta_hardware import InputError, IntegerNetwork

log = logging.getLogger(__name__)

UNKNOWN = "unknown"
FAR_LONGER = 2  # times the longest training sample, from which a recording holds more than one


class Answer(NamedTuple):
    """The class of one window, and the probability that it is right. Times count from the recording's start."""

    start_seconds: float
    end_seconds: float
    label: str
    confidence: float | None  # None if the netx file does not say how to find it


def check_answers(network: IntegerNetwork, window_ns: int, threshold: float | None) -> None:
    """Refuse a threshold that cannot be used, and warn of what would make the answers mislead."""
    usual_ns, longest_ns = network.encoding.typical_ns, network.encoding.longest_ns
    if network.output.continuous and usual_ns and window_ns != usual_ns:
        log.warning(
            "A continuous network answers for about the last %s, whatever the window.", format_duration(usual_ns)
        )
    elif longest_ns and window_ns > FAR_LONGER * longest_ns:
        log.warning("The window is far longer than the training samples, of up to %s.", format_duration(longest_ns))
    if threshold and UNKNOWN in network.classes:
        log.warning('"%s" is also a class. Only the confidence tells it from an answer under the threshold.', UNKNOWN)
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"the threshold is a probability from 0 to 1, and not {threshold}")
    if network.output.logit_scale is None:
        cause = "the netx file does not record the scale of its outputs. If it is from a run, export it again"
        if threshold:
            raise InputError(f"a threshold needs a confidence, and {cause}.")
        log.warning("There is no confidence, as %s.", cause)
    elif not network.output.calibrated:
        log.warning("The confidence was not scaled, as training had too few validation samples. It may be too high.")


def to_answers(
    classes: Sequence[str],
    spans_seconds: Sequence[tuple[float, float]],
    predictions: Sequence[int],
    confidences: Sequence[float] | None,
    threshold: float | None,
    frozen: Iterable[bool],
) -> list[Answer]:
    """Return each window's answer. It is "unknown" under the threshold, and where the sensor was `frozen`."""
    sureness: Sequence[float | None] = confidences or [None for _ in predictions]
    answers = []
    for span, predicted, sure, is_frozen in zip(spans_seconds, predictions, sureness, frozen, strict=True):
        label = UNKNOWN if threshold and (sure or 0) < threshold else classes[predicted]
        answers.append(Answer(*span, UNKNOWN, 0.0) if is_frozen else Answer(*span, label, sure))
    return answers
