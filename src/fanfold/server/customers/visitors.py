"""Identifiers for anonymous visitors, which keep no address."""

import hmac
import ipaddress
import logging
from collections.abc import Sequence
from functools import cache

from starlette.datastructures import Headers
from starlette.types import Scope

log = logging.getLogger("fanfold")

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

_SUBSCRIBER_BITS = 56  # of IPv6: a provider gives one home as many networks as that leaves


def visitor_of(scope: Scope, trusted_proxies: Sequence[str], key: bytes) -> str:
    """Keyed, since there are so few addresses that a plain digest could be searched for."""
    address = _sender(scope, trusted_proxies)
    if isinstance(address, ipaddress.IPv6Address):
        network = ipaddress.IPv6Network((int(address), _SUBSCRIBER_BITS), strict=False)
        address = network.network_address
    return hmac.digest(key, f"visitor {address}".encode(), "sha256")[:16].hex()


def _sender(scope: Scope, trusted_proxies: Sequence[str]) -> Address | None:
    """Each proxy adds its own client at the end, so all before the first stranger may be forged."""
    trusted = [ipaddress.ip_network(each, strict=False) for each in trusted_proxies]
    hops = [
        hop for line in Headers(scope=scope).getlist("x-forwarded-for") for hop in line.split(",")
    ]
    address = _parsed((scope.get("client") or [""])[0])
    if hops and not trusted:
        _warn_of_proxy()
    while hops and address is not None and any(address in network for network in trusted):
        address = _parsed(hops.pop())
    return address


def _parsed(hop: str) -> Address | None:
    """Some proxies add the port."""
    hop = hop.strip()
    if hop.startswith("["):
        hop = hop[1:].partition("]")[0]
    elif hop.count(":") == 1:
        hop = hop.partition(":")[0]
    try:
        address = ipaddress.ip_address(hop)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


@cache
def _warn_of_proxy() -> None:
    log.warning(
        "warning: a visitor came through a proxy, and all who do share one visitor's limits; "
        "if it is yours, add its address to `trusted_proxies` under [server]"
    )
