"""A device's heartbeat, which tells the server that the device is there.

It is a process of its own, so that training cannot hold it up, and so that it can sign off for a device that is killed.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import sleep

from flwr.proto.fleet_pb2 import DeactivateNodeRequest
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.node_pb2 import Node

from fedta.remote.flower_link.fleet_client import DisconnectedError, FleetClient
from fedta_sim.system import when_input_closes

INTERVAL_SECONDS = 30  # as promised to the server, which waits twice as long. Beats come twice as often


@contextmanager
def beating(address: str, certificate: str | None, key: str, node: int) -> Iterator[subprocess.Popen[bytes]]:
    """Send a node's heartbeats for the duration of a `with` statement, and then sign it off."""
    command = [sys.executable, "-P", "-m", __name__]
    process = subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, start_new_session=True)
    assert process.stdin is not None
    try:
        process.stdin.write(json.dumps([address, certificate, key, node]).encode() + b"\n")
        yield process
    finally:
        try:
            process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
        finally:
            process.kill()
            process.wait()


def _beat(address: str, certificate: str | None, key: str, node: int) -> None:
    def sign_off() -> None:
        # It tries only once, since a later try might sign off the process that has taken this one's place.
        try:
            client = FleetClient(address, certificate, key, wait_for_server=sys.exit)
            client.DeactivateNode(DeactivateNodeRequest(node_id=node))
        finally:
            os._exit(0)

    when_input_closes(sign_off)
    client = FleetClient(address, certificate, key, wait_for_server=lambda: sleep(1))
    client.longest_silence_seconds = INTERVAL_SECONDS / 2  # a beat that takes longer is of no use
    while True:
        sleep(INTERVAL_SECONDS / 2)
        with suppress(DisconnectedError):  # the device's own requests are refused too, and it acts on that
            client.SendNodeHeartbeat(
                SendNodeHeartbeatRequest(node=Node(node_id=node), heartbeat_interval=INTERVAL_SECONDS)
            )


if __name__ == "__main__":
    _beat(*json.loads(sys.stdin.buffer.readline()))
