"""A server's address, as users write it."""

from typing import NamedTuple, Self
from urllib.parse import urlsplit

from fedta_hardware import InputError

PORT = 9092


class Address(NamedTuple):
    """A host and a port."""

    host: str
    port: int = PORT

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse HOST or HOST:PORT. An IPv6 host goes in square brackets."""
        try:
            parts = urlsplit(f"//{text.strip()}")
            if not parts.hostname or parts.path or parts.query or "@" in text or " " in parts.netloc or parts.port == 0:
                raise ValueError
            return cls(parts.hostname.encode("idna").decode(), parts.port or PORT)
        except ValueError:
            raise InputError(f"{text} is not an address. Write HOST or HOST:PORT, such as 192.0.2.7:{PORT}.") from None

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
