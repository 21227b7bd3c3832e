"""Plain `--help` that reads the same with every supported Typer and Click."""

from typing import Any, get_type_hints

from typer.core import TyperCommand
from typer.models import ArgumentInfo


class PlainCommand(TyperCommand):
    def format_arguments(self, ctx: Any, formatter: Any) -> None:
        """Leave the arguments to Typer. Click 8.5 would list them a second time."""

    def get_help(self, ctx: Any) -> str:
        # Click 8.5 erases the help that an older Typer has given to an argument.
        hints = get_type_hints(self.callback, include_extras=True)
        for parameter in self.params:
            for declared in getattr(hints.get(parameter.name or ""), "__metadata__", ()):
                if isinstance(declared, ArgumentInfo):
                    vars(parameter)["help"] = declared.help
        # Some releases of Typer escape brackets for Rich even where Rich does not print them.
        return super().get_help(ctx).replace("\\[", "[")
