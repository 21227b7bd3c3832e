"""Training through recorded graphs. A recorder of torch's operations stands in for CUDA's.

Like a CUDA graph, it freezes every Python value and every tensor's address. It cannot see into numba, so these
networks are in float64, which takes the reference kernels.
"""

import weakref

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from fedta.config import load_config
from fedta.config.specs import network_spec, training_spec
from fedta.data.batches import Batch
from fedta.kernels import dispatch
from fedta.model.network import Network
from fedta.training import graphs
from fedta.training.trainer import Trainer

MS = 10**6


@pytest.fixture(autouse=True)
def only_torch(monkeypatch):
    """The recorder would not see a numba kernel."""
    monkeypatch.setattr(dispatch, "_fastest", lambda operation, device: operation.form("reference"))


def _frozen(tensor):
    return tensor.as_strided(tensor.shape, tensor.stride())


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        assert operation is not torch.ops.aten._local_scalar_dense.default, "a graph cannot read a value"
        result = operation(*arguments, **keywords or {})
        if operation.namespace == "aten" and not operation.is_view and torch.Tag.inplace_view not in operation.tags:
            self.calls.append((operation, *tree_map_only(torch.Tensor, _frozen, (arguments, keywords or {}, result))))
        return result


def record(work):
    with Recorder() as recorder:
        results = work()

    @torch.no_grad()
    def replay():
        for operation, arguments, keywords, kept in recorder.calls:
            for old, new in zip(tree_leaves(kept), tree_leaves(operation(*arguments, **keywords)), strict=True):
                if old is not None and old.data_ptr() != new.data_ptr():
                    old.copy_(new)
        return results

    return replay


def trained(neuron, capture):
    """Two clients take turns, at their own steps and with batches of two sizes."""
    torch.manual_seed(0)
    config = load_config("paper-shd", {"model.neuron": neuron, "model.hidden": [9, 7]}).for_duration(200 * MS)
    trainer = Trainer(Network(network_spec(config, (12,), 3)).double(), training_spec(config), capture)
    moments, losses = {10: {}, 20: {}}, []
    for turn, dt in enumerate([10, 20, 10, 20]):
        trainer.network.load(trainer.network.snapshot(), dt * MS)
        trainer.optimizer.restore(moments[dt])
        trainer.start_epoch(0, 16)
        for index, size in enumerate([5, 4, 5]):
            counts, lengths = (
                torch.poisson(torch.ones(size, 16, 12, dtype=torch.float64)),
                torch.randint(8, 17, (size,)),
            )
            batch = Batch(counts, lengths, torch.randint(3, (size,)))
            losses.append(trainer.step(batch, (3 * turn + index) / 12).loss)
        moments[dt] = trainer.optimizer.moments()
    return losses, trainer.network.snapshot()


@pytest.mark.parametrize("neuron", ["loihi", "lif", "delta-ssm"])
def test_graphs_change_no_result(neuron, caplog):
    captured = []
    torch.testing.assert_close(trained(neuron, lambda work: captured.append(1) or record(work)), trained(neuron, None))
    assert len(captured) == 4 and not caplog.records


def idle(work):
    results = work()
    return lambda: results


@pytest.mark.parametrize("capture", [lambda work: 1 / 0, idle, lambda work: lambda: [torch.nan * r for r in work()]])
def test_a_failed_or_idle_graph_is_dropped(capture, caplog):
    torch.testing.assert_close(trained("loihi", capture), trained("loihi", None))
    assert caplog.text.count("failed its check") == 1


def test_graphs_are_limited_and_share_their_inputs(monkeypatch):
    monkeypatch.setattr(graphs, "MAX_GRAPHS", 3)
    alive, buffers, total = weakref.WeakSet(), set(), torch.zeros(1)

    def step(values):
        if values._is_view():
            buffers.add(values.data_ptr())
        return [total.add_(values.sum())]

    def capture(work):
        alive.add(replay := record(work))
        recordings.append(1)
        return replay

    run, recordings, sizes = graphs.Graphs(step, [total], capture), [], [9, 8, 7, 6, 5] * 10
    for size in sizes:
        run(None, [torch.ones(size)])
    assert (len(recordings), len(alive), len(buffers)) == (3, 3, 1)
    assert total == sum(sizes)
