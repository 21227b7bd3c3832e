"""Using several cores without changing the result.

Torch divides a sum or a product among its threads, so its last bits depend on their number. Training therefore gives
torch one thread, and divides the work itself, in ways that do not depend on that number.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import numba
import torch

Part = TypeVar("Part")
Result = TypeVar("Result")

_threads = ContextVar[int | None]("threads", default=None)  # what torch had before `one_torch_thread`


def thread_count() -> int:
    """Return how many threads this process may use, which `OMP_NUM_THREADS` sets."""
    return _threads.get() or torch.get_num_threads()


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Give torch a single thread within the block. The numba kernels keep theirs."""
    token = _threads.set(thread_count())
    numba.get_num_threads()  # starts numba's threads, which would later set OpenMP's number, and so torch's, again
    try:
        with _torch_threads(1):
            yield
    finally:
        _threads.reset(token)


@contextmanager
def all_torch_threads() -> Iterator[None]:
    """Undo `one_torch_thread` within the block, for work whose result needs no fixed order."""
    with _torch_threads(thread_count()):
        yield


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    if before != count:
        torch.set_num_threads(count)
    try:
        yield
    finally:
        if before != count:
            torch.set_num_threads(before)


def on_threads(work: Callable[[Part], Result], parts: Iterable[Part]) -> Iterator[Result]:
    """Yield the result for each part, in order. Within `one_torch_thread`, the parts share the cores."""
    spare = thread_count() // torch.get_num_threads()
    return _pool(spare).map(work, parts) if spare > 1 else map(work, parts)


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
