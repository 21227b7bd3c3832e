"""Waiting for the server, and telling a wrong server from one that is not up yet."""

import logging
import ssl
from time import monotonic, sleep

import httpx

from fedta.remote.flower_link.fleet_client import SILENCE_SECONDS
from fedta.remote.protocol.address import Address
from fedta.remote.protocol.keys import Invite
from fedta_hardware.errors import InputError, RunError

log = logging.getLogger(__name__)

TIMED_OUT = "no answer"


class NoServerError(RunError):
    """The server could not be reached for as long as the device would wait."""


def wait_for_server(address: Address, invite: Invite | None, seconds: float) -> None:
    """Wait up to `seconds` for the server, or raise a `NoServerError`. A wrong server raises an `InputError`."""
    started, timeout, logged = monotonic(), SILENCE_SECONDS, False
    while cause := _unreachable(address, invite, timeout):
        if monotonic() > started + seconds:
            raise NoServerError(f"no server at {address} for {seconds:g} s. Run the same command when it is back.")
        if not logged:
            log.info("Waiting for the server at %s (%s)", address, cause)
        logged = True
        if cause == TIMED_OUT:
            timeout = min(1.5 * timeout, 60)  # the link may only be slow
        else:
            sleep(1)


def _unreachable(address: Address, invite: Invite | None, timeout: float) -> str | None:
    """Return why the server cannot be reached, or None if it can. Raise an error where waiting would not help."""
    trust = invite and ssl.create_default_context(cadata=invite.certificate)
    cause = _check_health(f"{'https' if trust else 'http'}://{address}", trust or False, timeout)
    if cause is None or cause == TIMED_OUT:
        return cause
    if "mismatch" in cause and "CERTIFICATE_VERIFY_FAILED" in cause:
        raise InputError(
            f"the server's certificate is not for {address.host}. "
            f"Ask for an invite that is made with --address {address}"
        )
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        raise InputError(f"the server at {address} is not the one that made this invite, or a clock is far off")
    # These two unverified requests carry no data. They only serve to choose the error message.
    if invite and "SSL" in cause and _check_health(f"http://{address}", False, timeout) is None:
        raise InputError(f"the server at {address} runs --insecure. Join with --insecure, if you trust the network.")
    if not invite and _check_health(f"https://{address}", False, timeout) is None:
        raise InputError(f"the server at {address} refuses devices without an invite. Ask for one, and give --invite.")
    return cause


def _check_health(url: str, verify: ssl.SSLContext | bool, timeout: float) -> str | None:
    """Return why the server's health check fails, or None if it passes."""
    try:
        status = httpx.get(f"{url}/health", verify=verify, timeout=timeout).status_code
    except httpx.TimeoutException:
        return TIMED_OUT
    except httpx.HTTPError as error:
        return str(error) or type(error).__name__
    return None if status == httpx.codes.OK else f"what listens there answers with {status}"
