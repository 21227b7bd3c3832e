"""Waiting for the server, and telling a wrong server from one that is not up yet. A SuperNode would retry both."""

import logging
import ssl
from time import monotonic, sleep

import httpx

from fedta.remote.protocol.address import Address
from fedta.remote.protocol.keys import Invite
from fedta_hardware import InputError

log = logging.getLogger(__name__)


def wait_for_server(address: Address, invite: Invite | None, seconds: float) -> bool:
    """Wait up to `seconds` for the server, and tell whether it answered. A wrong server raises an `InputError`."""
    until, logged = monotonic() + seconds, False
    while cause := _unreachable(address, invite):
        if monotonic() > until:
            return False
        if not logged:
            log.info("Waiting for the server at %s (%s)", address, cause)
        logged = True
        sleep(1)
    return True


def _unreachable(address: Address, invite: Invite | None) -> str | None:
    """Return why the server cannot be reached, or None if it can. Raise an error where waiting would not help."""
    trust = invite and ssl.create_default_context(cadata=invite.certificate)
    if (cause := _check_health(f"{'https' if trust else 'http'}://{address}", trust or False)) is None:
        return None
    if "mismatch" in cause and "CERTIFICATE_VERIFY_FAILED" in cause:
        raise InputError(
            f"the server's certificate is not for {address.host}. "
            f"Ask for an invite that is made with --address {address}"
        )
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        raise InputError(f"the server at {address} is not the one that made this invite, or a clock is far off")
    # These two unverified requests carry no data. They only serve to choose the error message.
    if invite and "SSL" in cause and _check_health(f"http://{address}", False) is None:
        raise InputError(f"the server at {address} runs --insecure. Join with --insecure, if you trust the network.")
    if not invite and _check_health(f"https://{address}", False) is None:
        raise InputError(f"the server at {address} refuses devices without an invite. Ask for one, and give --invite.")
    return cause


def _check_health(url: str, verify: ssl.SSLContext | bool) -> str | None:
    """Return why the server's health check fails, or None if it passes."""
    try:
        status = httpx.get(f"{url}/health", verify=verify, timeout=5).status_code
    except httpx.HTTPError as error:
        return str(error) or type(error).__name__
    return None if status == httpx.codes.OK else f"what listens there answers with {status}"
