"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import sys
from io import TextIOWrapper
from typing import Annotated

import typer

from fedta.cli import audit, chip, remote, sweep, taf, training
from fedta.cli.help import PlainCommand, show_versions
from fedta.cli.options import with_groups
from fedta_hardware.errors import InputError, RunError

app = typer.Typer(
    help="Train one spiking network across time resolutions, export it for Loihi, and check it in Lava.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
COMMANDS = (
    *(training.run, training.train, training.check, training.init),
    *(chip.export, chip.simulate, chip.energy, chip.report),
    *(remote.serve, remote.invite, remote.identity, remote.join),
    *(sweep.sweep, audit.audit, taf.taf),
)
for command in COMMANDS:
    app.command(cls=PlainCommand)(with_groups(command))

Version = Annotated[
    bool, typer.Option("--version", callback=show_versions, is_eager=True, help="Show the versions and the device.")
]


@app.callback()
def _before_any_command(version: Version = False) -> None:
    from fedta.support.terminal import show_messages

    show_messages()


def main() -> None:
    """Run the command line. The exit status is 0 on success, 2 for bad input, and 1 for any other failure."""
    if isinstance(sys.stdout, TextIOWrapper):  # a redirected config must be UTF-8, and a terminal may lack µ or ε
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    atexit.register(gc.freeze)  # or Python would search all of torch's objects for garbage as it exits
    try:
        app(prog_name="fedta")
    except (InputError, RunError, OSError, MemoryError) as error:
        print(f"Error: {str(error) or 'out of memory'}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except RuntimeError as error:
        if "can't allocate memory" not in str(error) and "out of memory" not in str(error):
            raise
        sys.exit("Error: out of memory. Lower model.hidden or training.batch_size, or use a longer data.dt.")
