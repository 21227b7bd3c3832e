"""Federated averaging with extrapolation (FedExP: Jhunjhunwala, Wang and Joshi 2023)."""

from torch import Tensor

from fedta.federation.aggregators.base import Aggregator
from fedta.neurons.base import State

LONGEST_STEP = 2.0  # as a multiple of the mean update; a longer one moves away from where the clients agree
MOST_MOMENTUM, MOMENTUM_FROM = 0.5, 1.5  # it begins at this factor, and is in full at twice that


class FedExP(Aggregator):
    """The next model lies beyond the clients' mean, by more the more their updates cancel.

    Many small clients each take few, noisy steps, whose mean is far shorter than any one of them. The factor
    `mean ‖Δ‖² / (2·‖mean Δ‖²)` makes up for that. It is found for each tensor, and is 1 for one or two equal clients.

    Among more than three clients, the longest safe step still falls short. Nesterov momentum adds the rest, since it
    lengthens only what persists from round to round.
    """

    def terms(self, trained: State, start: State) -> State:
        """Return the squared length of a client's update to each tensor."""
        return {name: _square(value, start[name]) for name, value in trained.items()}

    def aggregate(self, start: State, mean: State, terms: State, state: State) -> tuple[State, State]:
        """Return the extrapolated mean and, in rounds with momentum, each tensor's velocity as the state."""
        squares = {name: _square(value, start[name]) for name, value in mean.items() if value.is_floating_point()}
        momentum = _momentum(_factor(sum(float(terms[name]) for name in squares), sum(map(float, squares.values()))))
        result, velocities = dict(mean), {}
        for name, square in squares.items():
            value, factor = mean[name], _factor(float(terms[name]), float(square))
            if factor > 1:
                result[name] = value + (min(factor, LONGEST_STEP) - 1) * (value - start[name])
            if momentum:
                velocity = result[name] - start[name] + momentum * state.get(name, 0)
                velocities[name] = velocity.where(value != 0, 0)  # a pruned weight stays zero
                result[name] = result[name] + momentum * velocities[name]
        return result, velocities


def _factor(mean_of_squares: float, square_of_mean: float) -> float:
    return mean_of_squares / (2 * square_of_mean) if square_of_mean else 1.0


def _momentum(factor: float) -> float:
    """Return the momentum for the whole model's factor. That is half the number of clients with unrelated updates."""
    return MOST_MOMENTUM * min(max(factor / MOMENTUM_FROM - 1, 0), 1)


def _square(value: Tensor, start: Tensor) -> Tensor:
    """Return the squared distance. NumPy adds it up, since torch's sum depends on the number of threads."""
    distance = (value - start).abs().double()
    return distance.new_tensor(distance.square().numpy().sum())
