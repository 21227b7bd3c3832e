"""A device's SuperNode, and the messages that it receives.

A SuperNode normally runs whatever app the server sends, in a new process for each message. Here it runs none. Instead,
fedta's process takes the messages from its Runtime API, so the server cannot choose the code, and the data stay loaded.
"""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import Self

import httpx
from flwr.app import Context, Message, RecordDict
from flwr.common.constant import SubStatus
from flwr.proto.runtime_pb2 import AcquireTaskRequest, SendTaskHeartbeatRequest
from flwr.supercore.constant import TaskType
from flwr.supercore.error import ApiErrorCode
from flwr.supercore.heartbeat import HeartbeatSender
from flwr.supercore.inflatable.inflatable_utils import ObjectPullError, ObjectPushError
from flwr.supercore.interceptors import RuntimeTokenHttpInterceptor, SuperExecAuthHttpInterceptor
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supernode.runtime.run_clientapp import pull_task_input, push_message, push_task_output

from fedta.remote.protocol.address import Address
from fedta.remote.protocol.keys import Invite, write_secret

RETRIES = 3  # a SuperNode ends after 7 s without its server, and fedta restarts it when the server is back
LOST = (httpx.HTTPError, ObjectPullError, ObjectPushError)


class Delivery:
    """One message, which the SuperNode keeps open until it is answered."""

    def __init__(self, api: RuntimeHttpClient) -> None:
        self._api, self._heartbeat = api, HeartbeatSender(self._beat)
        self.message: Message
        self._context: Context
        self.message, self._context, _, _ = pull_task_input(api)
        self._heartbeat.start()

    def answer(self, content: RecordDict) -> None:
        """Send the reply. If the connection is lost, the reply is dropped."""
        self._heartbeat.stop()
        with self._api, suppress(*LOST):  # the server asks again when it is back
            push_message(self._api, Message(content, reply_to=self.message), self._context)
            push_task_output(self._api, None, SubStatus.COMPLETED, "")

    def _beat(self) -> bool:
        with suppress(*LOST):
            self._api.SendTaskHeartbeat(SendTaskHeartbeatRequest())
        return True


class SuperNode:
    """The device's end of the transport, which is Flower's SuperNode in a child process."""

    def __init__(self, process: subprocess.Popen[str], port: int, secret: bytes) -> None:
        self._process, self._url = process, f"http://127.0.0.1:{port}"
        guard = SuperExecAuthHttpInterceptor(
            master_secret=secret, protected_methods={"/flwr.proto.Runtime/AcquireTask"}
        )
        self._api = RuntimeHttpClient(self._url, interceptors=[guard], verify=False)
        self._lines: deque[str] = deque(maxlen=40)
        self.connected, self._news, self._sent, self._dropped = Event(), Event(), Event(), Event()
        self._reader = Thread(target=self._read_log, daemon=True)
        self._reader.start()

    @classmethod
    @contextmanager
    def started(cls, server: Address, invite: Invite | None) -> Iterator[Self]:
        """Run a SuperNode for the duration of a `with` statement. On entry it has either connected or ended."""
        os.environ["no_proxy"] = os.environ.get("no_proxy", os.environ.get("NO_PROXY", "")) + ",127.0.0.1"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port, secret = probe.getsockname()[1], secrets.token_hex().encode()
        command = [
            sys.executable,
            "-P",
            "-Xutf8",
            "-m",
            "fedta.remote.flower_link.supernode_main",
            f"--superlink={server}",
        ]
        command += ["--isolation=process", "--host=127.0.0.1", f"--port={port}", f"--max-retries={RETRIES}"]
        files = {"superexec-auth-secret-file": secret}
        if invite:
            files |= {
                "root-certificates": invite.certificate.encode(),
                "auth-supernode-private-key": invite.key.encode(),
            }
        with tempfile.TemporaryDirectory(prefix="fedta-", ignore_cleanup_errors=True) as home:
            for option, content in files.items():
                write_secret(Path(home, option), content)
                command.append(f"--{option}={Path(home, option)}")
            process = subprocess.Popen(
                command + ["--insecure"] * (invite is None),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=os.environ | {"FLWR_HOME": home, "FLWR_LOG_LEVEL": "INFO"},
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            )
            node = cls(process, port, secret)
            try:
                while node.alive and not node.connected.wait(0.1):
                    pass
                for option in files:  # delete the secrets once read, or a kill would leave them on disk
                    Path(home, option).unlink()
                yield node
            finally:
                node._stop()

    @property
    def alive(self) -> bool:
        """Whether it is running and has dropped no message. The server resends a message only after a restart."""
        return self._reader.is_alive() and not self._dropped.is_set()

    def receive(self) -> Delivery | None:
        """Return the next message, or None if none arrives within a few seconds."""
        self._news.wait(5)
        self._news.clear()
        with suppress(*LOST):
            task = self._api.AcquireTask(AcquireTaskRequest(supported_task_types=[TaskType.CLIENT_APP]))
            if task.token:
                self._sent.clear()
                token = RuntimeTokenHttpInterceptor(task.token)
                return Delivery(RuntimeHttpClient(self._url, interceptors=[token], verify=False))
        return None

    def flush(self) -> None:
        """Wait up to 10 s for the last reply to be sent."""
        self._sent.wait(10)

    def failure(self) -> tuple[bool, str]:
        """After a failed start, return whether the server refused this device, and the reason."""
        text = " ".join(" ".join(self._lines).split())
        if f"[code: {ApiErrorCode.FLEET_NODE_ACTIVATION_FAILED.value}]" in text:
            return True, "it does not know this invite, which may have been withdrawn. Ask for a new one"
        if "401 Unauthorized" in text:
            return True, "the two clocks differ. This one may be at most 5 s ahead, and 5 minutes behind"
        return False, text[-400:]

    def _read_log(self) -> None:
        """Set events from the SuperNode's log, so that `receive` need not poll for messages."""
        assert self._process.stdout is not None
        signs = {"SuperNode ID": self.connected, "Received successfully": self._news, "Sent successfully": self._sent}
        signs |= dict.fromkeys(("Failed to send message", "Failed to receive message"), self._dropped)
        with self._process.stdout as lines:
            for line in lines:
                self._lines.append(line)
                for words, event in signs.items():
                    if words in line:
                        event.set()
        self._news.set()
        self._sent.set()

    def _stop(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()  # on Windows, `terminate` would leave it no time to sign off
        try:
            self._process.wait(5)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self._process.kill()
            self._process.wait()
            self._api.close()
