"""Converting a trained run to another library's model. docs/formats.md says what each can carry."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import nn

    from fedta.runs.model import Model


def to_slayer(run: str | PathLike[str], resolution: float) -> "nn.Sequential":
    """Return the integer network as trainable `slayer.block.cuba` blocks, which give our simulator's spikes.

    It maps counts [batch, ..., time] to the readout's voltage [batch, class, time]. The class is the argmax at a
    sample's last step. Lava is installed if need be, and `lava.lib.dl.slayer` can be imported afterwards.
    """
    from fedta.interop.slayer import slayer_blocks
    from fedta.runs.model import to_integer_network

    return slayer_blocks(to_integer_network(*_open(run, resolution)))


def to_norse(run: str | PathLike[str], resolution: float) -> "nn.Module":
    """Return the float network as a `norse.torch.SequentialState`. One step is `out, state = model(x, state)`.

    `x` is that step's counts [batch, ...]. The mean of `out` [batch, class] over a sample's steps is its logits.
    """
    from fedta_hardware.errors import import_extra

    import_extra("norse.torch", "norse", "fedta.to_norse")
    from fedta.interop.norse import norse_cells
    from fedta.runs.model import to_folded_network

    return norse_cells(to_folded_network(*_open(run, resolution)))


def _open(run: str | PathLike[str], resolution: float) -> tuple["Model", int]:
    from fedta.runs.folder import RunFolder
    from fedta.runs.trained import check_resolution, model_for, open_spiking

    folder = RunFolder(Path(run))
    model = open_spiking(folder)
    check_resolution(model.config, resolution)
    return model_for(folder, model, resolution), model.config.step_ns(resolution)
