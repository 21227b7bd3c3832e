"""Lending networks to the clients that are training."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

AnyTrainer = TypeVar("AnyTrainer")


class TrainerPool(Generic[AnyTrainer]):
    """Gives each client a trainer, and so a network, that no other client has at that time.

    A trainer holds nothing of a client between rounds, so it is used again. Memory and recorded CUDA graphs then
    grow with the clients that train side by side, and not with all that there are.
    """

    def __init__(self, make: Callable[[], AnyTrainer]) -> None:
        self.make, self._idle = make, SimpleQueue[AnyTrainer]()

    @contextmanager
    def lend(self) -> Iterator[AnyTrainer]:
        """Yield an idle trainer, or a new one if all are in use."""
        try:
            trainer = self._idle.get_nowait()
        except Empty:
            trainer = self.make()
        try:
            yield trainer
        finally:
            self._idle.put(trainer)
