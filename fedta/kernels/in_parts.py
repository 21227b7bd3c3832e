"""Dense products and convolutions on a CPU, in parts of a fixed size, so that any number of threads gives one sum."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fedta.support.threads import on_threads

Product = Callable[[Tensor, Tensor], Tensor]

PART_MACS = 1 << 26  # some milliseconds of work
MAX_PARTS = 16  # each holds a gradient of the weights


def in_parts(product: Product, rows: Tensor, weight: Tensor, macs_a_row: int) -> Tensor:
    """Return `product(rows, weight)`, for a product that treats each of the rows by itself."""
    parts = min(len(rows) * macs_a_row // PART_MACS, MAX_PARTS, len(rows))
    if parts < 2 or rows.device.type != "cpu":
        return product(rows, weight)
    result: Tensor = _InParts.apply(rows, weight, product, parts, torch.is_grad_enabled())
    return result


class _InParts(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, product: Product, parts: int, learns: bool) -> Tensor:
        ctx.needs = [learns and needed for needed in ctx.needs_input_grad[:2]]

        def run(part: Tensor) -> tuple[Tensor, list[Tensor]]:
            leaves = [
                value.detach().requires_grad_(needed) for value, needed in zip((part, weight), ctx.needs, strict=True)
            ]
            with torch.enable_grad():
                return product(*leaves), [leaf for leaf in leaves if leaf.requires_grad]

        ctx.graphs = list(on_threads(run, rows.tensor_split(parts)))
        return torch.cat([result for result, _ in ctx.graphs])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        graphs, ctx.graphs = ctx.graphs, None
        pairs = zip(graphs, grad.tensor_split(len(graphs)), strict=True)
        grads = list(on_threads(lambda pair: torch.autograd.grad(pair[0][0], pair[0][1], pair[1]), pairs))
        grad_rows = torch.cat([part[0] for part in grads]) if ctx.needs[0] else None
        grad_weight = sum((part[-1] for part in grads[1:]), grads[0][-1]) if ctx.needs[1] else None
        return grad_rows, grad_weight, None, None, None
