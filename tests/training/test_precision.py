"""Training and evaluation use full float32, whatever a user's program has set, and leave its settings as they were."""

import pytest
import torch
from torch.backends import cuda, cudnn, mkldnn
from torch.utils._python_dispatch import TorchDispatchMode

import fedta

aten = torch.ops.aten
PRODUCTS = {aten.mm, aten.bmm, aten.addmm, aten.convolution, aten.convolution_backward}
OPERATIONS = cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv
OLDER = torch.get_float32_matmul_precision, lambda: cuda.matmul.allow_tf32, lambda: cudnn.allow_tf32
FULL = ("ieee",) * 5 + ("highest", False, False)


def settings():
    found = [operation.fp32_precision for operation in OPERATIONS]
    for read in OLDER:
        try:
            found.append(read())
        except RuntimeError:
            found.append("refused")
    return tuple(found)


class Watcher(TorchDispatchMode):
    """Notes the settings under which float32 products are taken."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        if operation.overloadpacket in PRODUCTS and arguments[0].dtype == torch.float32:
            self.seen.add(settings())
        return operation(*arguments, **keywords or {})


@pytest.fixture(autouse=True)
def torchs_defaults_afterwards():
    yield
    torch.backends.fp32_precision = "none"
    torch.set_float32_matmul_precision("highest")
    cudnn.allow_tf32 = True
    cuda.matmul.fp32_precision = mkldnn.matmul.fp32_precision = "none"


@pytest.fixture(scope="module")
def network(small_config, tmp_path_factory):
    brief = {"federation.rounds": 1, "federation.local_epochs": 1}
    return fedta.run(small_config, tmp_path_factory.mktemp("run"), settings=brief, export=False).network(1)


@pytest.mark.parametrize(
    "choose",
    [
        lambda: None,
        lambda: torch.set_float32_matmul_precision("medium"),
        lambda: setattr(cuda.matmul, "allow_tf32", True),
        lambda: setattr(cudnn, "allow_tf32", False),
        lambda: setattr(cuda.matmul, "fp32_precision", "tf32"),
        lambda: setattr(cudnn.conv, "fp32_precision", "ieee"),
        lambda: setattr(torch.backends, "fp32_precision", "tf32"),
    ],
)
def test_either_interface_is_overruled_and_restored(network, choose):
    choose()
    before = settings()
    with Watcher() as watcher:
        network(torch.ones(2, 5, 12))
    assert watcher.seen == {FULL} and settings() == before


def test_every_product_of_a_run_is_in_full_float32(small_config, tmp_path):
    torch.set_float32_matmul_precision("medium")
    brief = {"federation.rounds": 1, "federation.local_epochs": 1, "federation.resolutions": [1]}
    before = settings()
    with Watcher() as watcher:
        fedta.run(small_config, tmp_path, settings=brief | {"training.batch_size": 45}, export=False)
    assert watcher.seen == {FULL} and settings() == before
