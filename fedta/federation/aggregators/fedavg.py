"""Federated averaging (McMahan et al. 2017), which is also the FedTA paper's rule."""

from fedta.federation.aggregators.base import Aggregator
from fedta.neurons.base import State


class FedAvg(Aggregator):
    """The next model is the weighted mean of the clients' models."""

    def aggregate(self, start: State, mean: State, terms: State, state: State) -> tuple[State, State]:
        """Return the mean. There is nothing to remember, so the state stays empty."""
        return mean, state
