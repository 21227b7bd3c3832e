"""What the network and the server need from a neuron."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

from torch import Tensor, nn

from fedta.config import Config

State = dict[str, Tensor]


class Neuron(nn.Module, ABC):
    """A layer of stateful neurons. Its initial values are those for resolution 1."""

    states: ClassVar[int] = 1  # real numbers that each neuron keeps

    @classmethod
    @abstractmethod
    def from_config(cls, size: int, config: Config) -> Self: ...

    @abstractmethod
    def forward(self, drive: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        """The output for the input `scale·drive + shift`, which is how batch norm reaches the kernel.

        `drive` and the output are [batch, time, neuron]; `scale` and `shift` are [neuron].
        """

    @staticmethod
    @abstractmethod
    def adapt(state: State, rule: str, ratio: float) -> State:
        """The parameters for a step `ratio` times as long. A pure function."""

    def chip_decay(self) -> Tensor:
        """`α` of the chip's neuron `v = α·v·(1 − s) + (1 − α)·u` that stands for this one."""
        raise NotImplementedError
