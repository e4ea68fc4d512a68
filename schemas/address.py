"""HOST:PORT."""

from typing import Any, NamedTuple


class Address(NamedTuple):
    host: str
    port: int

    @property
    def is_loopback(self) -> bool:
        return self.host in ("localhost", "::1") or self.host.startswith("127.")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(value: Any) -> Address:
    host, _, port = str(value).rpartition(":")
    if not (port.isascii() and port.isdigit()) or int(port) > 65535:
        raise ValueError("should be HOST:PORT, such as 127.0.0.1:8080")
    return Address(host.strip("[]") or "127.0.0.1", int(port))
