"""Keeping convolutions and matrix products in full float32.

By default cuDNN convolves in TF32, and a user's program may allow TF32 or bfloat16 for products too. With 10 or 7 bits
of mantissa, other neurons would fire than on the CPU, and a clipped gradient could exceed its bound.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch.backends import cuda, cudnn, mkldnn

OPERATIONS: list[Any] = [cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv]  # type: ignore[attr-defined]


class _Precisions(NamedTuple):
    """Torch's settings. It has an older and a newer interface, and raises an error where it finds them at odds."""

    older_matmul: str
    older_cudnn_tf32: bool
    newer: tuple[str, ...]  # for each of `OPERATIONS`

    def apply(self) -> None:
        """Set both interfaces. The older comes first, since it also sets the newer."""
        torch.set_float32_matmul_precision(self.older_matmul)
        cudnn.allow_tf32 = self.older_cudnn_tf32
        for operation, precision in zip(OPERATIONS, self.newer, strict=True):
            operation.fp32_precision = "none"  # which follows the setting for all operations
            if operation.fp32_precision != precision:
                operation.fp32_precision = precision


FULL = _Precisions("highest", False, ("ieee",) * len(OPERATIONS))


@contextmanager
def full_float32() -> Iterator[None]:
    """Use full float32 within the block, and then restore the caller's settings."""
    newer = tuple(operation.fp32_precision for operation in OPERATIONS)
    if newer == FULL.newer:  # as within another such block
        yield
        return
    matmul_tf32 = _older(lambda: cuda.matmul.allow_tf32, default=False)
    matmul = _older(torch.get_float32_matmul_precision, default="high" if matmul_tf32 else "highest")
    before = _Precisions(matmul, _older(lambda: cudnn.allow_tf32, default=True), newer)
    FULL.apply()
    try:
        yield
    finally:
        before.apply()


def _older(read: Callable[[], Any], default: Any) -> Any:
    """Read an older setting. Torch refuses that to a program which uses the newer ones, and so left it alone."""
    try:
        return read()
    except RuntimeError:
        return default
