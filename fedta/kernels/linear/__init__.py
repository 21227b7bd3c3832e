"""Dense synapses for input that is mostly zeros, together with the leak and the statistics that may follow them."""

from typing import TYPE_CHECKING, TypeAlias

from torch import Tensor

from fedta.kernels.dispatch import Operation

if TYPE_CHECKING:
    from fedta.kernels.linear.rows import Rows

Received: TypeAlias = "Tensor | Rows"  # [batch, time, in], or its events listed by sample and step

linear = Operation(__name__, "linear")
