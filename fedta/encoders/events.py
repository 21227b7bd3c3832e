"""Events need no encoding: the input is each channel's count in each time step."""

from dataclasses import dataclass

from fedta.encoders.base import Encoder


@dataclass(frozen=True)
class EventEncoder(Encoder):
    """Counts the events of a sensor that sends some. Data that are already frames have this encoder too."""

    kind, takes = "events", "events"
