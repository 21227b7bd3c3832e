"""Federated averaging (McMahan et al. 2017), which is also the FedTA paper's rule."""

from collections.abc import Iterable

from fedta.federation.aggregators.base import Aggregator, Contribution, WeightedMean
from fedta.neurons.base import State


class FedAvg(Aggregator):
    """The next model is the weighted mean of the clients' models."""

    def aggregate(self, parameters: State, contributions: Iterable[Contribution], state: State) -> tuple[State, State]:
        """Return the mean. There is nothing to remember, so the state stays empty."""
        mean = WeightedMean()
        for contribution in contributions:
            mean.add(contribution.parameters, contribution.weight)
        return mean.result(), state
