"""What `fedta --version` prints."""

import platform

from typer import Exit

from fedta.support.version import VERSION


def show_versions(asked: bool) -> None:
    """Print what a report of a fault needs, and exit. Nothing is installed."""
    if not asked:
        return
    print(f"fedta {VERSION}")
    print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}", flush=True)

    import torch

    from fedta.stages.prepare import choose_device
    from fedta_sim.lava.install import describe_lava

    device = choose_device("auto")
    print(f"torch {torch.__version__}")
    print(f"Lava: {describe_lava()}")
    print(f"Device: {device}" + (f" ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else ""))
    raise Exit
