"""The TLS certificates of a federation. It has its own certificate authority, the only one that devices trust."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from typing import cast

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

Key = ec.EllipticCurvePrivateKey
LIFETIME = timedelta(days=3650)
AUTHORITY = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "fedta federation")])
SERVER = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "fedta server")])
OTHER_USES = (
    *("digital_signature", "content_commitment", "key_encipherment", "data_encipherment"),
    *("key_agreement", "encipher_only", "decipher_only"),
)


def new_key() -> Key:
    """Generate a private key on the curve P-256."""
    return ec.generate_private_key(ec.SECP256R1())


def new_authority() -> bytes:
    """Create a certificate authority, and return its private key and certificate as PEM."""
    key = new_key()
    usage = dict.fromkeys(OTHER_USES, False) | {"key_cert_sign": True, "crl_sign": True}
    builder = (
        _builder(AUTHORITY, key, key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(x509.KeyUsage(**usage), critical=True)
    )
    return _bundle(key, builder.sign(key, hashes.SHA256()))


def server_certificate(authority: bytes, hosts: Iterable[str]) -> bytes:
    """Return a new private key, and a certificate for these host names and IP addresses, as PEM."""
    key, signer = new_key(), cast(Key, serialization.load_pem_private_key(authority, None))
    builder = (
        _builder(SERVER, key, signer)
        .add_extension(x509.SubjectAlternativeName([_name(host) for host in sorted(hosts)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    )
    return _bundle(key, builder.sign(signer, hashes.SHA256()))


def public_part(authority: bytes) -> str:
    """Return the authority's certificate without its private key, as PEM."""
    return x509.load_pem_x509_certificate(authority).public_bytes(serialization.Encoding.PEM).decode()


def _builder(subject: x509.Name, key: Key, signer: Key) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder(
            AUTHORITY, subject, key.public_key(), x509.random_serial_number(), now - timedelta(days=1), now + LIFETIME
        )
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _bundle(key: Key, certificate: x509.Certificate) -> bytes:
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private + certificate.public_bytes(pem)
