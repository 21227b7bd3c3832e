"""Whether a device suits the federation."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from fedta.config import Config
from fedta.config.sections import ClientConfig
from fedta.data.joined import common_classes, common_shape
from fedta.remote.protocol.messages import About
from fedta.support.units import format_duration


@dataclass(frozen=True)
class Layout:
    """What the network takes in, and what it tells apart."""

    shape: tuple[int, ...]
    classes: tuple[str, ...]

    @classmethod
    def of(cls, config: Config, members: Collection[About]) -> Self:
        shape = tuple(config.data.shape or common_shape([(own.shape, own.shape_is_least) for own in members]))
        return cls(shape, tuple(config.data.classes or common_classes(member.classes for member in members)))

    def objection(self, about: About, may_grow: bool) -> str | None:
        """A device may lack some classes, but can bring none."""
        shapes = [(self.shape, may_grow), (about.shape, about.shape_is_least)]
        common = common_shape(shapes)
        if any(shape != common and not (least and len(shape) == len(common)) for shape, least in shapes):
            return f"its channels have the shape {list(about.shape)}, and the federation's {list(self.shape)}"
        if unknown := [name for name in about.classes if name not in self.classes]:
            return (
                f"it has classes that the federation lacks: {', '.join(map(repr, unknown[:10]))}. "
                "To allow them, list all classes in data.classes before the run begins"
            )
        return None


def client_config(about: About) -> ClientConfig:
    steps = {"dt": about.dt_ns, "data_dt": about.data_dt_ns}
    return ClientConfig.model_validate({"name": about.name} | {k: format_duration(v) for k, v in steps.items() if v})
