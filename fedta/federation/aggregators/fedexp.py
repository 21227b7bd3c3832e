"""Federated averaging with extrapolation (FedExP: Jhunjhunwala, Wang and Joshi 2023)."""

from torch import Tensor

from fedta.federation.aggregators.base import Aggregator
from fedta.neurons.base import State

LONGEST_STEP = 2.0  # as a multiple of the mean update; a longer one moves away from where the clients agree


class FedExP(Aggregator):
    """The next model lies beyond the clients' mean, by more the more their updates cancel.

    Many small clients each take few, noisy steps, whose mean is far shorter than any one of them. The factor
    `mean ‖Δ‖² / (2·‖mean Δ‖²)` makes up for that. It is found for each tensor, and is 1 for one or two equal clients.
    """

    def terms(self, trained: State, start: State) -> State:
        """Return the squared length of a client's update to each tensor."""
        return {name: _square(value, start[name]) for name, value in trained.items()}

    def aggregate(self, start: State, mean: State, terms: State, state: State) -> tuple[State, State]:
        """Return the extrapolated mean. There is nothing to remember, so the state stays empty."""
        result = dict(mean)
        for name, value in mean.items():
            factor = float(terms[name] / (2 * _square(value, start[name])))
            if factor > 1 and value.is_floating_point():
                result[name] = value + (min(factor, LONGEST_STEP) - 1) * (value - start[name])
        return result, state


def _square(value: Tensor, start: Tensor) -> Tensor:
    """Return the squared distance. NumPy adds it up, since torch's sum depends on the number of threads."""
    distance = (value - start).abs().double()
    return distance.new_tensor(distance.square().numpy().sum())
