"""The server's list of devices, and the checks that admit a device to it."""

import logging
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from time import monotonic, sleep
from typing import Self

from fedta.config import Config
from fedta.config.sections import ClientConfig
from fedta.data.durations import unlike_the_run
from fedta.data.joined import common_classes, common_shape
from fedta.encoders.choice import basis_of
from fedta.encoders.signals import SignalEncoder
from fedta.readers.column_patterns import stand_for
from fedta.remote.flower_link.superlink import Call, Connection, SuperLink
from fedta.remote.protocol.configs import shared_table, with_clients
from fedta.remote.protocol.messages import Declined, DeviceInfo, Hello, RunContext, Stop, UnreadableError
from fedta.support.units import format_duration
from fedta_hardware import InputError

log = logging.getLogger(__name__)

POLL_SECONDS = 0.05
GOODBYE_SECONDS = 30  # long enough to outlast a cut link, since a device that misses `Stop` waits in vain


@dataclass(frozen=True)
class DataLayout:
    """The shape of an input frame and the class names, on which all devices must agree."""

    shape: tuple[int, ...]
    classes: tuple[str, ...]

    @classmethod
    def of(cls, config: Config, members: Collection[DeviceInfo]) -> Self:
        """Return the layout that the config sets or, where it sets none, the one that covers these devices."""
        shape = tuple(config.data.shape or common_shape([(about.shape, about.shape_is_least) for about in members]))
        return cls(shape, tuple(config.data.classes or common_classes(member.classes for member in members)))

    def for_encoder(self, config: Config) -> Self:
        """Return the layout with the shape that the config's encoder gives, once that is fitted to signals."""
        encoder = config.encoder
        return type(self)(encoder.shape, self.classes) if encoder.columns and encoder.shape else self

    def objection(self, about: DeviceInfo, may_grow: bool) -> str | None:
        """Return why a device does not fit this layout, or None if it does.

        A device may lack some classes, but may not add any. With `may_grow`, it may have a larger shape.
        """
        shapes = [(self.shape, may_grow), (about.shape, about.shape_is_least)]
        common = common_shape(shapes)
        differs = any(shape != common and not (least and len(shape) == len(common)) for shape, least in shapes)
        if differs and not (about.signals and about.signals.encoder.graded):  # whose columns are compared instead
            return f"its channels have the shape {list(about.shape)}, and the federation's {list(self.shape)}"
        if unknown := [name for name in about.classes if name not in self.classes]:
            return (
                f"it has classes that the federation lacks: {', '.join(map(repr, unknown[:10]))}. "
                "To allow them, list all classes in data.classes before the run begins"
            )
        return None


def client_config(about: DeviceInfo) -> ClientConfig:
    """Return the [[clients]] entry for a device."""
    steps = {"dt": about.dt_ns, "data_dt": about.data_dt_ns}
    table = {key: format_duration(step) for key, step in steps.items() if step}
    return ClientConfig.model_validate({"name": about.name, "test_only": None if about.trains else True, **table})


def training_steps(config: Config) -> list[int]:
    """Return the time steps of the devices that train."""
    return sorted({client.dt for client in config.clients if not client.test_only})


def _objection_to_signals(config: Config, about: DeviceInfo, others: Iterable[DeviceInfo]) -> str | None:
    """Return why a device's signals do not suit the run's encoder, or those of the other devices."""
    encoder = config.encoder
    if about.signals is None and not (encoder.graded and encoder.takes == "signals"):
        return None  # it has events or frames
    kind = basis_of(encoder).kind if isinstance(encoder, SignalEncoder) else encoder.kind
    if about.signals is None or about.signals.encoder.kind != kind:
        return "it sent no summary of its signals. Check its --data, and that it has the server's release"
    own, *known = (one.signals.summary().encoder.columns for one in (about, *others) if one.signals)
    is_open = not encoder.columns or (len(own) > len(encoder.columns) and stand_for(encoder.columns, own))  # patterns
    columns = next(iter(known), own) if is_open else encoder.columns
    if own == columns:
        return None
    return (
        f"its signals are {', '.join(own)}, and the federation's {', '.join(columns)}. "
        "Name those that all have in data.columns"
    )


@dataclass(eq=False)
class Peer:
    """A device as the server knows it. Once training has begun, it stays on the roster while it is disconnected."""

    about: DeviceInfo
    connection: Connection | None = None
    overdue: Call | None = None  # a task whose deadline it missed; it gets no other until it answers
    spent: bool = False  # whether it has used up its privacy budget

    def __post_init__(self) -> None:
        self.name, self.dt_ns = self.about.name, self.about.dt_ns

    @property
    def ready(self) -> bool:
        """Whether the device is connected and can take a task."""
        return self.connection is not None and self.overdue is None


class Roster:
    """The devices of a run. They may join, leave and return at any time, and `poll` keeps track of that."""

    def __init__(self, link: SuperLink, run: str, config: Config) -> None:
        self.link, self.run, self.config = link, run, config
        self.layout: DataLayout | None = None  # fixed once training has begun
        self.typical_ns: int | None = None  # of the recordings with which it began
        self.preliminary = False  # whether the run has yet to ask for the sums that come before its model
        self.expects_masks = False  # whether it is waiting for enough devices to be masked
        self.peers: dict[str, Peer] = {}
        self._seen: set[Connection] = set()
        self._greetings: list[Call] = []

    def ready(self) -> list[Peer]:
        """Return the devices that can take a task, sorted by name."""
        return [peer for _, peer in sorted(self.peers.items()) if peer.ready]

    def trainers(self) -> list[Peer]:
        """Return the devices that can take a task and have training samples, sorted by name."""
        return [peer for peer in self.ready() if peer.about.trains]

    def context(self, config: Config, server_dt_ns: int, fold: int | None = None) -> Callable[[Peer], RunContext]:
        """Return what tells a device of the run, for a task under this config."""
        layout, table, steps_ns = self.layout, shared_table(config), training_steps(config)
        assert layout is not None
        return lambda peer: RunContext(
            run=self.run,
            session=peer.about.session,
            config=table,
            shape=layout.shape,
            classes=layout.classes,
            steps_ns=steps_ns,
            server_dt_ns=server_dt_ns,
            fold=fold,
        )

    def poll(self) -> None:
        """Wait a moment. Then note departures and late answers, greet new connections, and admit or refuse them."""
        self.link.wait(POLL_SECONDS)
        present = self.link.connections()
        for peer in list(self.peers.values()):
            if peer.connection and peer.connection not in present:
                log.info("%s has gone.", peer.name)
                self._disconnect(peer)
            elif peer.overdue and self._answered(peer.overdue):
                log.info("%s has answered too late, and takes part again.", peer.name)
                peer.overdue = None
        for call in list(self._greetings):
            if call.connection not in present or self._greeted(call):
                self._greetings.remove(call)
                self.link.forget(call)
        for connection in present - self._seen:
            hello = Hello(
                run=self.run,
                config=shared_table(self.config),
                typical_ns=self.typical_ns,
                preliminary=self.preliminary,
                masked=self.config.secure_aggregation if self.layout else self.expects_masks,
            )
            self._greetings.append(self.link.send(connection, hello))
        self._seen = present

    def poll_until(self, done: Callable[[], bool], seconds: float = inf) -> None:
        """Poll until `done()` is true, or for at most `seconds`."""
        until = monotonic() + seconds
        while not done() and monotonic() < until:
            self.poll()

    def greet_again(self, config: Config, seconds: float) -> None:
        """Have the devices describe themselves for this config, and wait up to `seconds` for that."""
        self.config, self._seen = config, set()
        self.poll()
        self.poll_until(lambda: not self._greetings, seconds)

    def dismiss(self) -> None:
        """Tell every device that the run has finished, and wait briefly for them to disconnect."""
        for connection in self.link.connections():
            self.link.send(connection, Stop())
        until, awaited = monotonic() + GOODBYE_SECONDS, {peer.connection for peer in self.ready()}
        while awaited & self.link.connections() and monotonic() < until:
            sleep(POLL_SECONDS)

    def _disconnect(self, peer: Peer) -> None:
        if peer.overdue:
            self.link.forget(peer.overdue)
        peer.connection = peer.overdue = None
        if self.layout is None:
            del self.peers[peer.name]

    def _answered(self, call: Call) -> bool:
        with suppress(UnreadableError):
            return self.link.reply(call) is not None
        return True

    def _greeted(self, call: Call) -> bool:
        """Tell whether a device has answered its `Hello`, and if so admit or refuse it."""
        connection, who = call.connection, call.connection.invited_as or "A device"
        try:
            if (reply := self.link.reply(call)) is None:
                return False
        except UnreadableError as error:
            self._refuse(connection, who, f"it {error}")
            return True
        about = reply.record
        if not isinstance(about, DeviceInfo):
            log.warning("%s %s.", who, about.reason if isinstance(about, Declined) else "did not say what it has")
        elif objection := self._objection(about, connection):
            self._refuse(connection, connection.invited_as or about.name, objection)
        else:
            self._admit(about, connection)
        return True

    def _refuse(self, connection: Connection, who: str, objection: str) -> None:
        log.warning("%s is refused: %s.", who, objection)
        self.link.send(connection, Stop(refusal=objection))

    def _admit(self, about: DeviceInfo, connection: Connection) -> None:
        peer = self.peers.get(about.name)
        if peer and peer.connection == connection:  # it was greeted again
            peer.about = about
            return
        if peer and peer.connection:  # only without invites, where a new process is a new node
            self.link.send(peer.connection, Stop(refusal=f"another process has joined as {about.name}"))
            self._disconnect(peer)
        peer = self.peers.setdefault(about.name, Peer(about))
        peer.about, peer.connection = about, connection
        here = ", ".join(peer.name for peer in self.ready())
        step = format_duration(about.dt_ns)
        offer = "to train" if about.trains else "only to test"
        if about.samples:
            offer = f"with {about.samples} samples"
        log.info("%s has joined, at %s %s. Here: %s", about.name, step, offer, here)
        if not (self.typical_ns and about.typical_ns):
            return
        if unlike := unlike_the_run(about.typical_ns, about.dt_ns, self.typical_ns):
            log.warning("%s %s", about.name, unlike)

    def _objection(self, about: DeviceInfo, connection: Connection) -> str | None:
        """Return why a device cannot join, or None if it can."""
        if connection.invited_as not in (None, about.name):
            return f"it calls itself {about.name}, and its invite is for {connection.invited_as}"
        known = self.peers.get(about.name)
        if known and known.dt_ns != about.dt_ns:
            return f"{about.name} is here at {format_duration(known.dt_ns)}, and another step needs another name"
        others = [peer.about for peer in self.peers.values() if peer is not known]
        twins = [other.name for other in others if other.trains and other.person == about.person]
        if about.trains and about.person and twins and self.config.unit == "person":
            return f"it has the data of the same person as {twins[0]}, and ε protects a person only on one device"
        layout = self.layout or DataLayout.of(self.config, others or [about])
        may_grow = not (self.layout or self.config.data.shape) and all(other.shape_is_least for other in others)
        if objection := layout.objection(about, may_grow):
            return objection
        if objection := _objection_to_signals(self.config, about, others):
            return objection
        try:
            with_clients(shared_table(self.config), [client_config(member) for member in (*others, about)])
        except InputError as error:
            return str(error)
        return None
