"""The server's folder of keys, and the invites that it makes."""

import json
import logging
import re
import socket
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import psutil
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as pem
from pydantic import BaseModel

from fedta.config.fields import Name
from fedta.remote.protocol import certificates
from fedta.remote.protocol.address import Address
from fedta.support.locks import locked
from fedta.support.own_files import FileKind
from fedta_export.atomic import replacing, write_text
from fedta_hardware import InputError

log = logging.getLogger(__name__)

IGNORE_ALL = FileKind("part of a folder of keys", rb"\A\*\n\Z")


class _Record(BaseModel):
    format: Literal[1] = 1
    name: Name
    address: str


class Invite(_Record):
    """The file that a device needs to join. It holds a private key, so whoever has it can join under its name."""

    certificate: str
    key: str


class Invitee(_Record):
    """The server's record of an invite, which has only the public key."""

    public_key: str


AnyRecord = TypeVar("AnyRecord", bound=_Record)


def read_invite(path: Path) -> Invite:
    """Read an invite, and check its key and its certificate."""
    invite = _read(Invite, path)
    try:
        x509.load_pem_x509_certificate(invite.certificate.encode())
        pem.load_ssh_private_key(invite.key.encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise InputError(f"{path} holds a damaged key or certificate. Ask for that file again.") from None
    return invite


@dataclass(frozen=True)
class Keys:
    """The server's folder of keys, which holds its certificate authority and a record of each invite."""

    path: Path

    def guest_file(self, name: str) -> Path:
        """Return the path of an invite's record. Deleting that file withdraws the invite."""
        return self.path / "invited" / f"{name}.json"

    def invite(self, name: str, address: Address, out: Path) -> None:
        """Write a new invite to `out`, and record it in this folder."""
        if not re.fullmatch(r"\w([\w .-]{0,62}\w)?", name):
            raise InputError(f"{name!r} cannot name an invite. Use up to 64 letters, digits, dots, hyphens and spaces.")
        if self.guest_file(name).exists():
            raise InputError(f"{name} is invited already. To withdraw that invite, delete {self.guest_file(name)}")
        if out.exists() or out.is_symlink():
            raise InputError(f"{out} exists. Delete it, or choose another --out.")
        key, certificate = certificates.new_key(), certificates.public_part(self._authority())
        private = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.OpenSSH, pem.NoEncryption()).decode()
        public = key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo).decode()
        invite = Invite(name=name, address=str(address), certificate=certificate, key=private)
        write_secret(out, invite.model_dump_json(indent=1).encode())
        guest = Invitee(name=name, address=str(address), public_key=public)
        write_text(self.guest_file(name), guest.model_dump_json(indent=1))

    def guests(self) -> list[Invitee]:
        """Return the records of all present invites. A damaged record is skipped with a warning."""
        found = []
        for path in sorted(self.path.glob("invited/[!.]*.json")):
            try:
                found.append(_read(Invitee, path))
            except InputError as error:
                log.warning("%s", error)
        return found

    def certify(self, hosts: Iterable[str]) -> Path:
        """Write a new server key, certified for `hosts` and this machine's names and addresses, and return its path."""
        families = socket.AF_INET, socket.AF_INET6
        local_hosts = {"localhost", Address.parse(socket.gethostname()).host}
        for interface in psutil.net_if_addrs().values():
            local_hosts |= {entry.address.partition("%")[0] for entry in interface if entry.family in families}
        path, authority = self.path / "server.pem", self._authority()
        if path.is_symlink() or (path.exists() and not _is_server_certificate(path)):
            raise InputError(f"{path} exists and is not from fedta, so it is kept. Move it, or choose other --keys.")
        write_secret(path, certificates.server_certificate(authority, local_hosts.union(hosts)))
        return path

    def _authority(self) -> bytes:
        """Return the certificate authority as PEM, and create it on first use."""
        path = self.path / "authority.pem"
        with locked(self.path, f"another process holds {self.path}", wait_seconds=10):
            if not path.is_file():
                # The user's own .gitignore can be neither replaced, nor trusted to keep the keys out of Git.
                IGNORE_ALL.check_replaceable(self.path / ".gitignore")
                if path.is_symlink():
                    raise InputError(f"{path} is a link to a missing file. Put that back, or choose other --keys.")
                write_secret(path, certificates.new_authority())
                write_text(self.path / ".gitignore", "*\n")
        try:
            authority = path.read_bytes()
            certificates.server_certificate(authority, ["localhost"])
            certificates.public_part(authority)
        except (ValueError, TypeError):
            raise InputError(f"{path} is damaged. Put it back; or delete {self.path}, and invite all again.") from None
        return authority


def write_secret(path: Path, content: bytes) -> None:
    """Write a file that only its owner can read."""
    with replacing(path) as temporary:
        temporary.touch(0o600)
        temporary.write_bytes(content)


def _is_server_certificate(path: Path) -> bool:
    try:
        return x509.load_pem_x509_certificate(path.read_bytes()).issuer == certificates.AUTHORITY
    except ValueError:
        return False


def _read(kind: type[AnyRecord], path: Path) -> AnyRecord:
    try:
        record = kind.model_validate(json.loads(path.read_bytes()))
        Address.parse(record.address)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    except ValueError:
        raise InputError(f"{path} is damaged, of a newer format, or not from `fedta invite`") from None
    return record
