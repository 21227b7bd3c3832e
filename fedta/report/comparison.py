"""What the terminal and the report make of `fedta run --compare`: the forest, and what federating gave."""

from collections.abc import Sequence
from statistics import mean

from fedta.report.tables import Table, percent, with_interval
from fedta.runs.results import Compared, Forest, by_person


def forest_table(forest: Forest) -> Table:
    """Tabulate the scores of the network at each resolution, and then the forest's."""
    models = [*((f"Network, r = {each.resolution}", each) for each in forest.networks), ("Random forest", forest)]
    rows = [[name, *map(percent, (each.accuracy, each.macro_f1, each.balanced_accuracy))] for name, each in models]
    return Table(["Model", "Accuracy", "Macro F1", "Balanced\naccuracy"], rows)


def forest_sentence(forest: Forest) -> str:
    """Say whether the forest or the best of the run's networks is better, or that the test set cannot tell."""
    best = max(forest.networks, key=lambda network: getattr(network, forest.measure))
    lead = getattr(best, forest.measure) - getattr(forest, forest.measure)
    network = f"the spiking network at r = {best.resolution}" if len(forest.networks) > 1 else "the spiking network"
    measure = "accuracy" if forest.measure == "accuracy" else "macro F1"
    size = f"{100 * abs(lead):.1f} points of {measure}"
    if not lead:
        return f"A random forest is as good as {network}: they have the same {measure}."
    if abs(lead) <= best.margin:
        return (
            f"A random forest is within the noise of {network}: the {'network' if lead > 0 else 'forest'} leads by "
            f"{size}, and chance could explain {100 * best.margin:.1f} on this test set."
        )
    return (
        f"A random forest is {'worse' if lead > 0 else 'better'} than {network}, by {size} (± {100 * best.margin:.1f})."
    )


def forest_explanation(forest: Forest) -> str:
    """Say what the forest is trained on."""
    features = "time and band features of the raw signals"
    if forest.features == "frames":
        features = "each input channel's mean in parts of a sample"
    bits = forest.networks[0].weight_bits
    return (
        f"The forest is trained on {features}, from {forest.samples:,} samples on one machine. "
        f"The network's scores are {f'at {bits} bits' if bits else 'in float'}."
    )


def explanation(models: Sequence[Compared]) -> str:
    """Say what the tables compare."""
    precision = f"at {models[0].weight_bits} bits" if models[0].weight_bits else "in float"
    return (
        "Alone is one client's data, and pooled is all data on one machine, each for the federation's epochs. "
        f"The scores are {precision}, and the gain is federated less alone, in points."
    )


def tables(models: Sequence[Compared]) -> list[Table]:
    """Return the clients' table and, if the test data name people, theirs."""
    return [table for table in (_clients_table(models), _people_table(models)) if table.rows]


def _clients_table(models: Sequence[Compared]) -> Table:
    """Return a row for each client that trained alone, with the three accuracies at that client's resolution."""
    rows = []
    for alone, federated, pooled in _by_client(models):
        cells = (
            with_interval(each.accuracy, by_person(each.effective_samples, each.people)) if each else "-"
            for each in (alone, federated, pooled)
        )
        gain = _points(federated.accuracy - alone.accuracy)
        rows.append([alone.client, alone.resolution, alone.samples, *cells, gain])
    return Table(["Client", "r", "Samples", "Alone", "Federated", "Pooled", "Gain"], rows)


def _people_table(models: Sequence[Compared]) -> Table:
    """Return a row for each test person, with the mean accuracies over the rows of the clients' table."""
    triples, rows = _by_client(models), []
    for name in dict.fromkeys(name for alone, _, _ in triples for name in alone.people or ()):
        tested = [triple for triple in triples if name in (triple[0].people or ())]
        scores = [
            [each.people[name].accuracy for each in kind if each and each.people] for kind in zip(*tested, strict=True)
        ]
        alone, federated, pooled = (mean(each) if len(each) == len(tested) else None for each in scores)
        rows.append([name, *map(percent, (alone, federated, pooled)), _points((federated or 0) - (alone or 0))])
    return Table(["Test person", "Alone", "Federated", "Pooled", "Gain"], rows)


def _by_client(models: Sequence[Compared]) -> list[tuple[Compared, Compared, Compared | None]]:
    shared = {(each.training, each.resolution): each for each in models}
    return [
        (each, shared["federated", each.resolution], shared.get(("pooled", each.resolution)))
        for each in models
        if each.training == "alone"
    ]


def _points(difference: float) -> str:
    return f"{100 * difference:+.1f}"
