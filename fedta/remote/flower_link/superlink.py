"""Flower's SuperLink, on a thread of the server's process."""

import socket
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from io import BytesIO
from threading import Thread
from time import monotonic, sleep
from typing import NamedTuple, cast
from zipfile import ZipFile

import uvicorn
from flwr.app import Message
from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID, SUPERLINK_NODE_ID
from flwr.server.superlink.linkstate import InMemoryLinkState
from flwr.supercore.constant import NOOP_FEDERATION_ID, TaskType
from flwr.supercore.fab import Fab
from flwr.supercore.inflatable.inflatable_object import (
    get_all_nested_objects,
    get_object_tree,
    iterate_object_tree,
    no_object_id_recompute,
)
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents
from flwr.supercore.object_store import NoObjectInStoreError
from flwr.supercore.object_store.in_memory_object_store import InMemoryObjectStore
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.main import create_app
from starlette.middleware import Middleware

from fedta.neurons.base import State
from fedta.remote.flower_link.gate import FleetOnly, ReconnectAndLongPoll
from fedta.remote.protocol.address import Address
from fedta.remote.protocol.keys import Keys
from fedta.remote.protocol.messages import AnyRecord, Payload, UnreadableError, pack, unpack
from fedta_hardware.errors import InputError, RunError

# A Flower run must have an app. This one is empty, and devices never load it.
NO_APP = """
project = { name = "fedta", version = "1.0.0" }
tool.flwr.app = { publisher = "fedta", components = { serverapp = "none:none", clientapp = "none:none" } }
"""
NO_EXPIRY_SECONDS = 1e9  # Flower must not expire messages, since the round loop has its own deadlines


class Connection(NamedTuple):
    """A device's SuperNode, from one start until it stops. A restart gives a new `start`, and so a new connection."""

    node: int
    start: int
    invited_as: str | None


@dataclass(eq=False)
class Call:
    """A message that was sent to a device, by which its reply is found."""

    connection: Connection
    message: Message
    reply_id: str | None = None


class SuperLink:
    """The server's end of the transport. It sends messages to connected devices, and collects their replies."""

    def __init__(self, keys: Keys | None) -> None:
        """Set up Flower's app and its one run. Without `keys` there is neither TLS nor authentication."""
        app = create_app()
        self.keys, self.state = keys, cast(InMemoryLinkState, app.state.linkstate_factory.state())
        self._store = cast(InMemoryObjectStore, self.state.object_store)
        self._starts: Counter[int] = Counter()
        self._latest: dict[int, Message] = {}
        self._invited: dict[int, str] = {}
        self._nodes: dict[str, int] = {}  # by public key
        self._hosts: set[str] = set()
        self._invites_read, self._closing = -1.0, False
        app.state.enable_supernode_auth = keys is not None
        app.user_middleware.append(Middleware(ReconnectAndLongPoll, self.state, self._starts, self._has_message))
        self.gate, self._run = FleetOnly(app), self._begin_run()
        self._settings = uvicorn.Config(
            self.gate, lifespan="off", ws="none", proxy_headers=False, log_config=None, log_level="critical"
        )

    @contextmanager
    def listening(self, address: Address) -> Iterator[None]:
        """Accept devices at this address, on a background thread, for the duration of a `with` statement."""
        try:
            family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
            listener = socket.create_server(address, family=family, backlog=1024)
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except OSError as error:
            cause = str(error.strerror).partition(" (while")[0]
            raise InputError(f"cannot listen at {address}: {cause}. Choose another --listen.") from None
        with listener:
            if self.keys:
                self._hosts = {address.host}
                self._settings.ssl_certfile = self.keys.certify(self._hosts)
            self._settings.load()
            self._follow_invites()
            server = uvicorn.Server(self._settings)
            self._thread = Thread(target=server.run, args=([listener],), daemon=True)
            self._thread.start()
            try:
                yield
            finally:
                self._closing = True
                sleep(0.1)  # let the long polls return
                server.should_exit = server.force_exit = True
                self._thread.join(5)

    def connections(self) -> set[Connection]:
        """Return the connections that are open now."""
        if not self._thread.is_alive():
            raise RunError("Flower's SuperLink has stopped. Go on with --resume.")
        self._follow_invites()
        with self.state.lock:
            nodes = self.state.get_nodes(self._run)
            return {Connection(node, self._starts[node], self._invited.get(node)) for node in nodes}

    def send(self, connection: Connection, record: AnyRecord, tensors: State | None = None) -> Call:
        """Queue a message for a device, and return at once."""
        kind = {"hello": "query", "stop": "query.stop", "train": "train"}.get(record.kind, f"evaluate.{record.kind}")
        message = Message(pack(record, tensors), connection.node, kind, ttl=NO_EXPIRY_SECONDS)
        with no_object_id_recompute():
            message.metadata.__dict__["_message_id"] = message.object_id
            contents = {key: part.deflate() for key, part in get_all_nested_objects(message).items()}
            with self._store.lock_store:  # messages share the objects that they have in common
                for key in self._store.preregister(self._run, get_object_tree(message)):
                    self._store.put(key, contents[key])
        bare = Message(content=type(message.content)(), metadata=message.metadata)  # type: ignore[call-overload]
        self.state.store_message_ins(bare)
        self._latest[connection.node] = bare
        return Call(connection, bare)

    def reply(self, call: Call) -> Payload | None:
        """Return the reply to a call, or None until all of it has arrived.

        It reads Flower's store directly, because Flower's own pull would block on a node that dies while it sends.
        """
        if call.reply_id is None:
            with self.state.lock:
                call.reply_id = self.state.message_ins_id_to_message_res_id.get(call.message.metadata.message_id)
        if call.reply_id is None:
            return None
        try:
            tree = self._store.get_object_tree(call.reply_id)
            contents = {part.object_id: self._store.get(part.object_id) or b"" for part in iterate_object_tree(tree)}
            if not all(contents.values()):
                return None
            content = cast(Message, inflate_object_from_contents(call.reply_id, contents)).content
        except (NoObjectInStoreError, ValueError, LookupError, TypeError, AttributeError):
            self.forget(call)
            raise UnreadableError("failed, or sent a message that cannot be read") from None
        self.forget(call)
        return unpack(content)

    def forget(self, call: Call) -> None:
        """Delete a call and its reply from Flower's store."""
        self.state.delete_messages({call.message.metadata.message_id})
        for key in filter(None, (call.message.metadata.message_id, call.reply_id)):
            self._store.delete(key)
        if self._latest.get(call.connection.node) is call.message:
            del self._latest[call.connection.node]

    def _has_message(self, node: int) -> bool:
        latest = self._latest.get(node)
        return self._closing or (latest is not None and not latest.metadata.delivered_at)

    def _begin_run(self) -> int:
        with ZipFile(bundle := BytesIO(), "w") as archive:
            archive.writestr("pyproject.toml", NO_APP)
        state, content = self.state, bundle.getvalue()
        digest = state.store_fab(Fab(sha256(content).hexdigest(), content, {}))
        run = state.create_run(
            "fedta/fedta", "1.0.0", digest, {}, NOOP_FEDERATION_ID, None, NOOP_FLWR_AID, TaskType.SERVER_APP
        )
        task = cast(int, state.get_run_info(run_ids=[run])[0].primary_task_id)
        state.claim_task(task)
        state.activate_task(task)
        del state.task_token_store[task]  # the app is this process, so it needs no heartbeat
        TaskIdentity.run_id, TaskIdentity.task_id, TaskIdentity.node_id = run, task, SUPERLINK_NODE_ID
        return run

    def _follow_invites(self) -> None:
        """Register new invites and drop withdrawn ones, at most once a second, so that neither needs a restart."""
        if self.keys is None or monotonic() < self._invites_read + 1:
            return
        guests, self._invites_read = {guest.public_key: guest for guest in self.keys.guests()}, monotonic()
        for key in self._nodes.keys() - guests.keys():
            self.state.delete_node(NOOP_FLWR_AID, self._nodes.pop(key))
            del self.state.node_public_key_to_node_id[key.encode()]
        for key in guests.keys() - self._nodes.keys():
            self._nodes[key] = self.state.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, key.encode(), 0)
            self._invited[self._nodes[key]] = guests[key].name
        if hosts := {Address.parse(guest.address).host for guest in guests.values()} - self._hosts:
            self._hosts |= hosts
            assert self._settings.ssl is not None
            self._settings.ssl.load_cert_chain(self.keys.certify(self._hosts))
