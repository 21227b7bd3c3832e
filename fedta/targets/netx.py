"""The netx file, which Lava runs on a CPU or on Loihi 2."""

from pathlib import Path

from fedta.targets.base import ExportTarget
from fedta_export import write_netx
from fedta_hardware.folded import FoldedNetwork
from fedta_hardware.quantize import quantize
from fedta_sim import Trace
from fedta_sim.lava.runner import LavaJob, run_jobs


class Netx(ExportTarget):
    """The integer network as one HDF5 file."""

    def write(self, network: FoldedNetwork, path: Path, weight_bits: int) -> None:
        """Quantize the network, and write it."""
        write_netx(quantize(network, weight_bits), path)

    def run(self, job: LavaJob) -> Trace:
        """Run a written file in Lava, or raise a `LavaUnavailableError`."""
        return run_jobs([job])[0]


NETX = Netx("net")
