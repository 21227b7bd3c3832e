"""What federating gave: the tables that the terminal and the report make of `fedta run --compare`."""

from collections.abc import Sequence
from statistics import mean

from fedta.report.tables import Table, percent, with_interval
from fedta.runs.results import Compared, by_person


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
