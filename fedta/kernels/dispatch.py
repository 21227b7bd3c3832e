"""Picking an operation's fastest form for the device that its input is on."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from fedta.support.seeds import seeded

log = logging.getLogger(__name__)

Function = Callable[..., Any]
Arguments = Sequence[Any]

GPU_TYPE = "cuda"  # the kind of device that Triton compiles for


@dataclass(frozen=True, eq=False)
class Operation:
    """An operation is the function `name` in the modules `reference`, `cpu` and `gpu` of `package`.

    `examples` gives arguments on which the GPU kernel is checked before its first use. An operation without
    them has no GPU kernel, and runs its reference there.
    """

    package: str
    name: str
    examples: Callable[[torch.device], Sequence[Arguments]] | None = None

    def __call__(self, first: Tensor, *rest: Any) -> Any:
        """Run the fastest form for the first argument's device. Types other than float32 run the reference."""
        if first.dtype != torch.float32:
            return self.form("reference")(first, *rest)
        return _fastest(self, first.device)(first, *rest)

    def form(self, module: str) -> Function:
        """Import the operation's function from this module."""
        function: Function = getattr(import_module(f"{self.package}.{module}"), self.name)
        return function


@cache
def _fastest(operation: Operation, device: torch.device) -> Function:
    if device.type == "cpu":
        return operation.form("cpu")
    if device.type == GPU_TYPE and operation.examples and _has_triton():
        return checked_gpu_form(operation, device)
    return operation.form("reference")


@cache
def _has_triton() -> bool:
    found = find_spec("triton") is not None
    if not found:
        log.warning("Triton is not installed, so the GPU runs fedta's slower reference kernels.")
    return found


def checked_gpu_form(operation: Operation, device: torch.device) -> Function:
    """Return the Triton kernel if it agrees with the reference on this device, and otherwise the reference."""
    assert operation.examples
    reference = operation.form("reference")
    try:
        kernel = operation.form("gpu")
        with torch.inference_mode(False), torch.enable_grad(), torch.device("cpu"):  # whatever the caller has set
            for arguments in operation.examples(device):
                assert_agree(kernel, reference, arguments)
    except Exception as error:  # Triton can fail in its import, its compiler or the driver
        reason = f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
        log.warning(
            "The Triton kernel %s failed its check (%s). Using the slower reference. "
            "Triton needs a C compiler and Python's headers.",
            *(operation.name, reason),
        )
        return reference
    return kernel


def assert_agree(kernel: Function, reference: Function, arguments: Arguments) -> None:
    """Compare the outputs, the gradients, and what is changed in place, under the same random draws."""
    leaves = [value for value in arguments if isinstance(value, Tensor) and value.requires_grad]
    results = []
    for function in (kernel, reference):
        buffers: list[Tensor] = []
        with seeded(arguments[0].device, 0, "kernel check"):
            returned = function(*(_with_own_buffers(value, buffers) for value in arguments))
        outputs = returned if isinstance(returned, tuple) else (returned,)
        generator, learning = torch.Generator().manual_seed(0), outputs if leaves else ()
        weights = [torch.randn(output.shape, generator=generator).to(output.device) for output in learning]
        grads = torch.autograd.grad(learning, leaves, weights, materialize_grads=True) if leaves else ()
        results.append([*outputs, *grads, *buffers])
    for found, expected in zip(*results, strict=True):
        scale = float(expected.detach().abs().max()) if expected.is_floating_point() else None
        rtol, atol = (0, 0) if scale is None else (1e-3, 1e-4 * scale + 1e-6)
        torch.testing.assert_close(found, expected, rtol=rtol, atol=atol)


def _with_own_buffers(value: Any, copies: list[Tensor], nested: bool = False) -> Any:
    """Copy the tensors within a tuple, which is how an operation takes those that it changes, and list the copies."""
    if isinstance(value, tuple):
        parts = [_with_own_buffers(part, copies, nested=True) for part in value]
        return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)
    if nested and isinstance(value, Tensor) and not value.requires_grad:
        copies.append(value := value.clone())
    return value
