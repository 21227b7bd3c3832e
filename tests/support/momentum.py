"""An aggregator with a state, for the tests of every transport."""

from fedta.federation.aggregators.base import Aggregator

LOCATION = f"{__name__}:Momentum"


class Momentum(Aggregator):
    """Adds half of the last round's move to the clients' mean."""

    def aggregate(self, parameters, mean, terms, state):
        move = {name: mean[name] - value + state.get(name, 0) / 2 for name, value in parameters.items()}
        return {name: value + move[name] for name, value in parameters.items()}, move
