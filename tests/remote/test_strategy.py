"""The FedTA strategy: its example on stock Flower processes, and its arithmetic."""

import os
import sys
from math import log
from pathlib import Path

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict
from flwr.supercore.task_identity import TaskIdentity

from fedta.flower import FedTA
from tests.support.processes import free_address


def test_the_example_learns_one_time_constant_at_every_step(site):
    site.environment |= {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "FLWR_HOME": str(site.folder),
    }
    Path("config.toml").write_text(f'[superlink.here]\naddress = "{site.address}"\ninsecure = true\n')
    link = site.start("flower-superlink", "--insecure", "--host", "127.0.0.1", "--port", site.address.split(":")[1])
    link.says("Uvicorn running")
    for step in (0.01, 0.04):
        options = "--port", free_address().split(":")[1], "--node-config", f"dt-seconds={step}"
        site.start("flower-supernode", "--insecure", "--superlink", site.address, *options)
    run = site.start("flwr", "run", Path(__file__).parents[2] / "examples/flower", "here", "--stream")
    run.ends(0)
    assert run.text.count("the time constant is 100.0 ms") == 3


class Nodes:
    """Each adds its number to all that it is sent. Node 5 answers NaN, and node 6 has no step."""

    def __init__(self, examples=lambda kind, node: 1):
        self.examples = examples
        self.steps, self.received = {2: 0.01, 3: 0.01, 4: 0.04, 5: 0.04, 6: "unknown"}, {}

    def get_node_ids(self):
        return list(self.steps)

    def send_and_receive(self, messages, timeout):
        for message in messages:
            node = message.metadata.dst_node_id
            metrics = {"num-examples": self.examples(message.metadata.message_type, node)}
            content = RecordDict({"m": MetricRecord(metrics | ({} if node == 6 else {"dt-seconds": self.steps[node]}))})
            if message.metadata.message_type == "train":
                self.received[node] = {name: array.numpy() for name, array in message.content["arrays"].items()}
                added = {name: Array(v + (np.nan if node == 5 else node)) for name, v in self.received[node].items()}
                content["arrays"] = ArrayRecord(added)
            yield Message(content, reply_to=message)


def test_dynamics_are_adapted_and_statistics_stay_with_their_step():
    TaskIdentity.run_id = TaskIdentity.task_id = TaskIdentity.node_id = 1
    start = ArrayRecord({name: Array(np.zeros(1)) for name in ("weight", "lif.log_step", "norm.running_mean")})
    strategy, nodes = FedTA(0.02, fraction_evaluate=0), Nodes()
    result = strategy.start(nodes, start, num_rounds=1)
    assert sorted(nodes.received) == [2, 3, 4, 5]
    assert [nodes.received[node]["lif.log_step"][0] for node in (2, 4)] == pytest.approx([-log(2), log(2)])
    for step, mean in ((0.01, 2.5), (0.04, 4)):
        found = [array.numpy()[0] for array in strategy.arrays_at(result.arrays, step).values()]
        assert found == pytest.approx([3, 3 + log(step / 0.02), mean])


def test_the_strategy_keeps_its_aggregators_state(momentum):
    TaskIdentity.run_id = TaskIdentity.task_id = TaskIdentity.node_id = 1
    strategy = FedTA(0.02, fraction_evaluate=0, aggregator="momentum")
    result = strategy.start(Nodes(), ArrayRecord({"weight": Array(np.zeros(1))}), num_rounds=3)
    assert result.arrays["weight"].numpy()[0] == pytest.approx(3 + 4.5 + 5.25)


def test_nodes_without_examples_are_left_out_as_such(monkeypatch):
    TaskIdentity.run_id = TaskIdentity.task_id = TaskIdentity.node_id = 1
    nodes, said = Nodes(lambda kind, node: int(kind == "train" and node != 2)), []
    monkeypatch.setattr("fedta.flower.logger.warning", lambda text, *values: said.append(text % values))
    result = FedTA(0.02).start(nodes, ArrayRecord({"weight": Array(np.zeros(1))}), num_rounds=1)
    assert result.arrays["weight"].numpy()[0] == 3.5 and not result.evaluate_metrics_clientapp
    reasons = [text.partition(", ")[2] for text in said if "node 2" in text]
    assert reasons == ["which has no training examples", "which has no evaluation examples"]
