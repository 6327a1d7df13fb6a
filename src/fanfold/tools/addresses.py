"""The check that an address of a remote agent, or of its callback, may be called."""

import ipaddress
import socket
from contextlib import suppress
from urllib.parse import urlsplit

from fanfold.engine.errors import StepError

_METADATA_HOSTS = ("metadata", "metadata.google.internal", "100.100.100.200", "fd00:ec2::254")


def check_address(url: str, *, beside: str | None = None) -> None:
    """Refuse a URL for what it says, without connecting. Private and loopback hosts are fine.

    One that an agent's card gives must stay `beside` the authored one, which has the credentials.
    """
    try:
        parts = urlsplit(url)
        host, _ = _canonical(parts.hostname or ""), parts.port
    except ValueError:
        raise unsafe("it is not a valid URL") from None
    if parts.scheme not in ("http", "https") or not host:
        raise unsafe("it is not an http or https address")
    if "@" in parts.netloc:
        raise unsafe("it holds credentials; put them under [remotes] in fanfold.toml")
    if host in _METADATA_HOSTS or _is_special(host):
        raise unsafe(f"{host} is no address of an agent")
    if beside is not None:
        home = urlsplit(beside)
        if host != _canonical(home.hostname or "") or (parts.scheme, home.scheme) == (
            "http",
            "https",
        ):
            raise unsafe(f"its agent card leads from {home.hostname} to {parts.scheme}://{host}")


def _canonical(host: str) -> str:
    """One spelling for each address, since 0x7f.1 and ::ffff:7f00:1 are both 127.0.0.1."""
    host = host.rstrip(".")
    with suppress(OSError):
        host = socket.inet_ntoa(socket.inet_aton(host))
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        address = getattr(address, "ipv4_mapped", None) or address
        return "localhost" if address.is_loopback else str(address)
    return host


def _is_special(host: str) -> bool:
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        return address.is_link_local or address.is_multicast or address.is_unspecified
    return False


def unsafe(why: str) -> StepError:
    return StepError(f"remote_target_unsafe: {why}", code="remote_target_unsafe", permanent=True)
