"""How an HTTP server is set up, and under which names it may be reached."""

import re
import socket
from dataclasses import dataclass, field
from functools import cached_property
from ipaddress import IPv4Address, IPv6Address, ip_address

from backstory.errors import Misconfigured

DEFAULT_RATE_LIMIT = 600
_HOST = re.compile(r"(?:(?P<name>[\w.-]+)|\[(?P<ipv6>[\da-f:.]+)\])(?::\d+)?")


@dataclass(frozen=True, kw_only=True)
class HttpSettings:
    server_host: str = "localhost"
    port: int = 3000
    auth_token: str | None = field(default=None, repr=False)
    # Unless empty, what `auth_token` is limited to: read, write or admin.
    auth_scopes: tuple[str, ...] = ()
    public_origin: str | None = None
    cors_origins: tuple[str, ...] = ()
    trust_proxy: bool = False
    enable_hsts: bool = False
    rate_limit: int = DEFAULT_RATE_LIMIT

    @property
    def exposure(self) -> str | None:
        """The option, if any, that makes the server reachable from beyond this machine."""
        if not _is_loopback(self.server_host.lower()):
            return f"--server-host {self.server_host}"
        if self.public_origin or self.trust_proxy:
            return "--public-origin" if self.public_origin else "--trust-proxy"
        return "--cors-origin *" if "*" in self.cors_origins else None

    @cached_property
    def origins(self) -> re.Pattern[str]:
        """The web pages that may call the server, besides its own."""
        named = [*self.cors_origins, *filter(None, [self.public_origin])]
        return re.compile("|".join(map(_origin_pattern, named)) or "(?!)", re.IGNORECASE)

    def answers_to(self, host: str) -> bool:
        """Whether to accept this Host header. An IP address is safe from DNS rebinding."""
        name = _name_in(host)
        if name is None:
            return False
        if _is_loopback(name) or name == _name_in(_authority(self.public_origin or "")):
            return True
        own_names = (self.server_host.lower(), socket.gethostname().lower())
        is_open = not _is_loopback(self.server_host.lower())
        return is_open and (name in own_names or _address(name) is not None)

    def admits(self, origin: str, host: str) -> bool:
        return _authority(origin) == host.lower() or bool(self.origins.fullmatch(origin))


def _origin_pattern(origin: str) -> str:
    if origin == "*":
        return ".*"
    if origin.startswith("*."):
        return rf"https?://[\w.-]+{re.escape(origin[1:])}"
    if "://" not in origin or _name_in(_authority(origin)) is None:
        raise Misconfigured(
            f"{origin} is not an origin.", "Write it like https://memory.example.com, with no path."
        )
    return re.escape(origin.rstrip("/"))


def _authority(origin: str) -> str:
    return origin.lower().partition("://")[2].rstrip("/")


def _name_in(host: str) -> str | None:
    found = _HOST.fullmatch(host.lower())
    return (found["name"] or found["ipv6"]) if found else None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"


def _address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name.strip("[]"))
    except ValueError:
        return None
