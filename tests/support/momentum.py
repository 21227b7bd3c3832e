"""An aggregator with a state, for the tests of every transport."""

from fedta.federation.aggregators.fedavg import FedAvg

LOCATION = f"{__name__}:Momentum"


class Momentum(FedAvg):
    """Adds half of the last round's move to the clients' mean."""

    def aggregate(self, parameters, contributions, state):
        mean, _ = super().aggregate(parameters, contributions, {})
        move = {name: mean[name] - value + state.get(name, 0) / 2 for name, value in parameters.items()}
        return {name: value + move[name] for name, value in parameters.items()}, move
