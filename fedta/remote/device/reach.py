"""Waiting for the server, and telling a wrong one from one that is not up yet. A SuperNode would retry both."""

import logging
import ssl
from time import monotonic, sleep

import httpx

from fedta.remote.protocol.address import Address
from fedta.remote.protocol.keys import Invite
from fedta_hardware import InputError

log = logging.getLogger(__name__)


def wait_for_server(address: Address, invite: Invite | None, seconds: float) -> bool:
    until, told = monotonic() + seconds, False
    while cause := _unreachable(address, invite):
        if monotonic() > until:
            return False
        if not told:
            log.info("Waiting for the server at %s (%s)", address, cause)
        told = True
        sleep(1)
    return True


def _unreachable(address: Address, invite: Invite | None) -> str | None:
    trust = invite and ssl.create_default_context(cadata=invite.certificate)
    if (cause := _ask(f"{'https' if trust else 'http'}://{address}", trust or False)) is None:
        return None
    if "mismatch" in cause and "CERTIFICATE_VERIFY_FAILED" in cause:
        raise InputError(
            f"the server's certificate is not for {address.host}. "
            f"Ask for an invite that is made with --address {address}"
        )
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        raise InputError(f"the server at {address} is not the one that made this invite, or a clock is far off")
    # Nothing is sent in these two, which only find the right words.
    if invite and "SSL" in cause and _ask(f"http://{address}", False) is None:
        raise InputError(f"the server at {address} runs --insecure. Join with --insecure, if you trust the network.")
    if not invite and _ask(f"https://{address}", False) is None:
        raise InputError(f"the server at {address} refuses devices without an invite. Ask for one, and give --invite.")
    return cause


def _ask(url: str, verify: ssl.SSLContext | bool) -> str | None:
    try:
        status = httpx.get(f"{url}/health", verify=verify, timeout=5).status_code
    except httpx.HTTPError as error:
        return str(error) or type(error).__name__
    return None if status == httpx.codes.OK else f"what listens there answers with {status}"
