"""Flower's client for the Fleet API, made to outlast a link that is slow or that drops."""

import ssl
from collections import defaultdict, deque
from collections.abc import Callable
from time import monotonic, sleep
from typing import Any, cast

import httpx
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from cryptography.hazmat.primitives.serialization import load_ssh_private_key
from flwr.proto.fleet_pb2 import PullMessagesRequest
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor
from typing_extensions import override

HOLD_SECONDS = 5.0  # how long the server holds a poll for which it has no message
SILENCE_SECONDS = 3.0  # after which a fast link counts as cut
HEADER_BYTES = 600  # of a request, roughly
PROXY_LOST_SERVER = (httpx.codes.BAD_GATEWAY, httpx.codes.SERVICE_UNAVAILABLE, httpx.codes.GATEWAY_TIMEOUT)


class DisconnectedError(Exception):
    """The server refused a request, as it does after a restart, when it no longer knows the node."""

    def __init__(self, response: httpx.Response) -> None:
        self.response = response


class FleetClient(FleetHttpClient):
    """A client that repeats each request until the server answers it. A refusal raises a `DisconnectedError`.

    A link that was cut silently looks like a slow one, so no fixed timeout suits both. A request gets a few seconds
    more than twice what it should need, and four times as long after each timeout.
    """

    longest_silence_seconds = 3600.0

    def __init__(self, address: str, certificate: str | None, key: str, wait_for_server: Callable[[], None]) -> None:
        """Sign with `key`, and use TLS if there is a `certificate`.

        `wait_for_server` is called before a request is repeated. It gives up by raising an error.
        """
        private_key = cast(EllipticCurvePrivateKey, load_ssh_private_key(key.encode(), None))
        super().__init__(
            f"https://{address}" if certificate else f"http://{address}",
            interceptors=[NodeAuthHttpInterceptor(private_key, private_key.public_key())],
            verify=ssl.create_default_context(cadata=certificate) if certificate else False,
        )
        self.public_key, self._wait_for_server = public_key_to_bytes(private_key.public_key()), wait_for_server
        self._recent_seconds: defaultdict[type, deque[float]] = defaultdict(lambda: deque([0.0], maxlen=32))
        self._seconds_a_byte: deque[float] = deque(maxlen=8)

    @override
    def _unary_unary(self, *, request: Any, timeout: float | None = None, **route: Any) -> Any:
        held = HOLD_SECONDS if isinstance(request, PullMessagesRequest) else 0
        recent, size = self._recent_seconds[type(request)], HEADER_BYTES + request.ByteSize()
        # It should need no longer than its kind lately has, or than its size takes at the best recent speed.
        silence = SILENCE_SECONDS + 2 * max(*recent, size * min(self._seconds_a_byte, default=0))
        while True:
            started = monotonic()
            try:
                response = super()._unary_unary(request=request, timeout=held + silence, **route)
            except httpx.TimeoutException:
                silence = min(4 * silence, self.longest_silence_seconds)
            except httpx.TransportError:
                sleep(0.2)
            except httpx.HTTPStatusError as error:
                if error.response.status_code not in PROXY_LOST_SERVER:
                    raise DisconnectedError(error.response) from None
                sleep(0.2)
            else:
                recent.append(max(0, monotonic() - started - held))
                if not held:
                    self._seconds_a_byte.append(recent[-1] / size)
                return response
            self._wait_for_server()
