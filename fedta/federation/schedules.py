"""The share of the learning rate, by the progress through all rounds from 0 to 1."""

from math import cos, pi

RISE, FALL, FLOOR = 0.1, 0.6, 0.05


def cosine(progress: float) -> float:
    return (1 + cos(pi * progress)) / 2


def trapezoid(progress: float) -> float:
    """The slow start keeps the clients near enough for their first average to be of use."""
    return min(1, FLOOR + progress / RISE, (1 - progress) / FALL)


SCHEDULES = {"trapezoid": trapezoid, "cosine": cosine}
