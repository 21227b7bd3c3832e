"""`fedta join`: keep a SuperNode running, and answer its messages until the server says stop."""

import logging
from hashlib import sha256

from platformdirs import user_data_path

from fedta.privacy.budget import BudgetSpentError
from fedta.remote.device.answers import Device, RefusalError, ReplacedError
from fedta.remote.device.reach import wait_for_server
from fedta.remote.flower_link.supernode import Delivery, SuperNode
from fedta.remote.protocol.address import Address
from fedta.remote.protocol.keys import Invite
from fedta.remote.protocol.messages import Declined, Hello, Payload, Stop, Task, UnreadableError, pack, unpack
from fedta.support.locks import locked
from fedta_hardware.errors import InputError, RunError

log = logging.getLogger(__name__)

FAILED_STARTS = 3  # in a row. More than one, since the server takes a second to notice a new invite


def take_part(device: Device, server: Address, invite: Invite | None, patience_seconds: float) -> None:
    """Answer the server until the run ends. Wait up to `patience_seconds` whenever it cannot be reached.

    A lock stops a second process with the same identity before it connects, since it would displace the first.
    """
    identity = sha256((invite.key if invite else f"{server} {device.name}").encode()).hexdigest()[:16]
    with locked(user_data_path("fedta") / "joined" / identity, f"{device.name} has already joined from this machine"):
        _stay_connected(device, server, invite, patience_seconds)


def _stay_connected(device: Device, server: Address, invite: Invite | None, patience_seconds: float) -> None:
    failures = 0
    while wait_for_server(server, invite, 0 if device.finished else patience_seconds):
        with SuperNode.started(server, invite) as node:
            if node.connected.is_set():
                failures = 0
                log.info("Connected to %s%s.", server, "" if invite else ", without encryption")
                if _answer_all(device, node):
                    return
                log.info("Lost the server.")
                continue
            (refused, reason), failures = node.failure(), failures + 1
        if refused and failures > 1:
            raise InputError(f"the server refused this device: {reason}.")
        if failures == FAILED_STARTS:
            raise RunError(f"Flower's SuperNode does not start: {reason}")
    if not device.finished:
        raise RunError(f"no server at {server} for {patience_seconds:g} s. Run the same command when it is back.")


def _answer_all(device: Device, node: SuperNode) -> bool:
    """Answer messages. Return True when the run has ended, or False if the connection ends first."""
    while node.alive:
        if (delivery := node.receive()) is None:
            continue
        try:
            if (reply := _reply(device, delivery)) is None:
                return True
        except Exception as error:
            delivery.answer(pack(_for_the_server(error)))
            node.flush()
            raise
        delivery.answer(pack(*reply))
    return False


def _reply(device: Device, delivery: Delivery) -> Payload | None:
    """Return the reply to one message, or None if it ends a run that this device has finished."""
    try:
        record, tensors = unpack(delivery.message.content)
    except UnreadableError as error:
        raise RunError(f"the server {error}") from None
    if isinstance(record, Hello):
        return Payload(device.about(record), {})
    if isinstance(record, Task):
        return device.work(record, tensors)
    if isinstance(record, Stop) and record.refusal:
        raise InputError(f"the server refused this device: {record.refusal}")
    if not device.finished:
        raise RunError("the run has ended without this device. Ask for its netx file, which the server has.")
    return None


def _for_the_server(error: Exception) -> Declined:
    """Describe an error to the server in fixed words, since its message may name files or reveal data."""
    if isinstance(error, ReplacedError):
        return Declined(reason="has joined twice", cause="other session")
    if isinstance(error, RefusalError):
        return Declined(reason=f"will not take part: {error}")
    if isinstance(error, BudgetSpentError):
        return Declined(reason="has no privacy budget left")
    return Declined(reason="cannot use its data or its folder" if isinstance(error, InputError) else "has failed")
