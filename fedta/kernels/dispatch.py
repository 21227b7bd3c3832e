"""Picking an operation's fastest form for the device that its input is on."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

log = logging.getLogger(__name__)

Function = Callable[..., Any]
Arguments = Sequence[Any]


@dataclass(frozen=True)
class Operation:
    """The function `name` in the modules of `package`.

    `examples` gives arguments on which the GPU kernel is checked before its first use. An operation without
    them has no GPU kernel, and runs its reference there.
    """

    package: str
    name: str
    examples: Callable[[torch.device], Sequence[Arguments]] | None = None

    def __call__(self, first: Tensor, *rest: Any) -> Any:
        if first.dtype != torch.float32:
            return self.form("reference")(first, *rest)
        return _fastest(self, first.device)(first, *rest)

    def form(self, module: str) -> Function:
        function: Function = getattr(import_module(f"{self.package}.{module}"), self.name)
        return function


@cache
def _fastest(operation: Operation, device: torch.device) -> Function:
    if device.type == "cpu":
        return operation.form("cpu")
    if device.type == "cuda" and operation.examples:
        return checked_gpu_form(operation, device)
    return operation.form("reference")


def checked_gpu_form(operation: Operation, device: torch.device) -> Function:
    """The Triton kernel, if one step of it agrees with the reference on this device."""
    assert operation.examples
    reference = operation.form("reference")
    try:
        kernel = operation.form("gpu")
        with torch.inference_mode(False), torch.enable_grad():
            for arguments in operation.examples(device):
                assert_agree(kernel, reference, arguments)
    except Exception as error:  # Triton can fail in its import, its compiler or the driver
        reason = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        log.warning("The Triton kernel %s failed its check (%s). Using the slower reference.", operation.name, reason)
        return reference
    return kernel


def assert_agree(kernel: Function, reference: Function, arguments: Arguments) -> None:
    """Compare outputs, and the gradient of every argument that requires one."""
    leaves = [value for value in arguments if isinstance(value, Tensor) and value.requires_grad]
    results = []
    for function in (kernel, reference):
        returned = function(*arguments)
        outputs = returned if isinstance(returned, tuple) else (returned,)
        generator = torch.Generator().manual_seed(0)
        weights = [torch.randn(output.shape, generator=generator).to(output.device) for output in outputs]
        results.append([*outputs, *torch.autograd.grad(outputs, leaves, weights, materialize_grads=True)])
    for found, expected in zip(*results, strict=True):
        scale = float(expected.detach().abs().max())
        torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4 * scale + 1e-6)
