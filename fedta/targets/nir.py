"""The NIR graph, for other simulators. It keeps the float weights, and is neither scored nor checked."""

import logging
from dataclasses import dataclass
from pathlib import Path

from typing_extensions import override

from fedta.targets.base import ExportTarget
from fedta_export.nir_graph import import_nir, write_nir
from fedta_hardware.folded import FoldedNetwork

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Nir(ExportTarget):
    """The float network as a NIR graph, either as NIR defines it or as snnTorch's importer expects it."""

    for_snntorch: bool

    @override
    def check(self, path: Path) -> None:
        import_nir()
        super().check(path)

    @override
    def write(self, network: FoldedNetwork, path: Path, weight_bits: int) -> None:
        write_nir(network, path, self.for_snntorch)

    @override
    def warn(self, neuron: str, conversion: str) -> None:
        if not self.for_snntorch:
            log.info(
                "snnTorch's importer would run this at a wrong time step. For that one, use --format nir-snntorch."
            )
        if conversion:
            log.warning(
                "The graph holds plain LIF neurons, and differs from the trained %s model: it was converted to %s. "
                "A netx export measures what that does to the accuracy.",
                *(neuron, conversion),
            )


NIR = Nir("nir", for_snntorch=False)
NIR_FOR_SNNTORCH = Nir("snntorch.nir", for_snntorch=True)
