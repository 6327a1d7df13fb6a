"""Web origins, as people type them and as browsers send them."""

import ipaddress
import re
from urllib.parse import urlsplit

_DEFAULT_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*\.?")


def origin_of(url: str) -> str | None:
    """The Origin header that a browser sends for a page at `url`.

    None if that is no web address.
    """
    try:
        parts = urlsplit(url.strip())
        host, port = _ascii_host(parts.hostname or ""), parts.port
    except ValueError:
        return None
    if parts.scheme not in _DEFAULT_PORTS or host is None or "@" in parts.netloc:
        return None
    usual = port in (None, _DEFAULT_PORTS[parts.scheme])
    return f"{parts.scheme}://{host}" + ("" if usual else f":{port}")


def origin_fault(text: str) -> tuple[str, str] | None:
    """The reason why `text` cannot be listed as an origin, and its fix."""
    if "*" in text:
        return "has a wildcard", 'list each site, such as "https://shop.example"'
    if (origin := origin_of(text)) is None:
        meant = None if "://" in text or text == "null" else origin_of(f"https://{text.strip()}")
        return "is not an origin", f'write it as "{meant or "https://shop.example"}"'
    parts = urlsplit(text.strip())
    if parts.path.strip("/") or parts.query or parts.fragment:
        return "names a page, and browsers send only its site", f'write "{origin}"'
    return None


def _ascii_host(host: str) -> str | None:
    if ":" in host:
        return f"[{ipaddress.IPv6Address(host)}]"
    if not host.isascii():
        import idna  # Python's own codec is of 2003, and spells `ß` otherwise than browsers do

        host = idna.encode(host, uts46=True).decode()
    return host if _HOST.fullmatch(host) else None
