"""Settling a run's class weights before its first round. The config stores them, so a run resumes with the same."""

import logging
from collections.abc import Callable, Sequence

from fedta.config import Config
from fedta.readers.notes import listed
from fedta.training.balance import found_weights
from fedta_hardware import InputError

log = logging.getLogger(__name__)


def with_class_weights(config: Config, classes: Sequence[str], count: Callable[[], Sequence[int]]) -> Config:
    """Return the config with the weights that it states, or else with those that the classes' sizes call for.

    `count` gives the training samples of each class, over all clients. A private run's weights are never unset.
    """
    if (stated := config.training.class_weights) is not None:
        if unknown := [name for name in stated if name not in classes]:
            raise InputError(
                f"training.class_weights names {listed(unknown)}, and the classes are {listed(list(classes))}"
            )
        return config
    if weights := found_weights(classes, count()):
        heaviest = sorted((name for name in weights if weights[name] > 1), key=lambda name: -weights[name])
        named = listed([f"{name} {weights[name]:g} times" for name in heaviest])
        log.info("The classes are unbalanced, so the rarer ones count for more in training: %s.", named)
    return config.changed("training", class_weights=weights)
