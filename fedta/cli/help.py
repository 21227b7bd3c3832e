"""What `--help` and `--version` print."""

import platform
from typing import Any, get_type_hints

from typer import Exit
from typer.core import TyperCommand
from typer.models import ArgumentInfo

from fedta.support.version import VERSION


class PlainCommand(TyperCommand):
    """A command whose `--help` is plain text, and reads the same with every supported Typer and Click."""

    def format_arguments(self, ctx: Any, formatter: Any) -> None:
        """Leave the arguments to Typer. Click 8.5 would list them a second time."""

    def get_help(self, ctx: Any) -> str:
        """Return the help text, without the faults that some pairs of Typer and Click put in it."""
        # Click 8.5 erases the help that an older Typer has given to an argument.
        hints = get_type_hints(self.callback, include_extras=True)
        for parameter in self.params:
            for declared in getattr(hints.get(parameter.name or ""), "__metadata__", ()):
                if isinstance(declared, ArgumentInfo):
                    vars(parameter)["help"] = declared.help
        # Some releases of Typer escape brackets for Rich even where Rich does not print them.
        return super().get_help(ctx).replace("\\[", "[")


def show_versions(asked: bool) -> None:
    """Print the versions and the device, which a bug report needs, and exit. Lava is not installed for this."""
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
