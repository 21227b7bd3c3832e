"""Between noise and ε, by Opacus's PRV accountant (Gopi et al. 2021)."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType

from fedta_hardware import InputError
from fedta_hardware.extras import import_extra

log = logging.getLogger(__name__)

PRECISION = 1 / 500  # of the budget. The accountant adds its own error, so ε stays an upper bound


@cache
def noise_for(budget: float, delta: float, sample_rate: float, steps: int) -> float:
    """The least noise, as a multiple of the clipping norm, with which these steps keep to the budget."""
    log.info("Finding the noise for ε = %g over %d steps", budget, steps)
    with _accountants(budget, delta) as opacus:
        noise = opacus.utils.get_noise_multiplier(
            target_epsilon=budget,
            target_delta=delta,
            sample_rate=sample_rate,
            steps=steps,
            accountant="prv",
            epsilon_tolerance=budget * PRECISION,
            eps_error=budget * PRECISION,
        )
    return float(noise)


@cache
def spent(budget: float, delta: float, sample_rate: float, steps: int, noise: float) -> float:
    if not steps:
        return 0.0
    with _accountants(budget, delta) as opacus:
        accountant = opacus.create_accountant("prv")
        accountant.history = [(noise, sample_rate, steps)]
        return max(0.0, float(accountant.get_epsilon(delta, eps_error=budget * PRECISION)))


@contextmanager
def _accountants(budget: float, delta: float) -> Iterator[ModuleType]:
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    import_extra("opacus.accountants.utils", "privacy", "[privacy]")
    root.handlers[:] = handlers  # its import sets up logging for the whole program
    root.setLevel(level)
    with warnings.catch_warnings(action="ignore"):  # of the looser bound with which it sizes its grid
        try:
            yield import_extra("opacus.accountants", "privacy", "[privacy]")
        except (ValueError, RuntimeError) as error:
            raise InputError(
                f"the accountant finds no noise for privacy.epsilon = {budget:g} and delta = {delta:g} ({error}). "
                "Try a larger delta, or fewer rounds."
            ) from None
