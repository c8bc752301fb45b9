"""Decides, just before a connection, how far the server's certificate is checked."""

import ipaddress
import re
import socket

_TLS_FAULT = re.compile(r"ssl|tls|certificate|handshake", re.I)
WAYS_ON = (
    "The server's certificate must be verified. Name its authority with ?sslrootcert=/path/ca.pem in the URL, or "
    "accept the risk with ?sslmode=no-verify (encrypted, but unverified) or ?sslmode=disable (no TLS)."
)


def settled(options: dict[str, str]) -> dict[str, str]:
    """The options, with an `sslmode` that libpq knows, or none."""
    options = dict(options)
    mode = options.get("sslmode", "")
    if mode == "no-verify":
        options.pop("sslrootcert", None)  # which would have it verified all the same
        return options | {"sslmode": "require"}
    if mode in ("disable", "verify-ca", "verify-full"):
        return options
    if mode != "verify" and not any(map(is_public, options.get("host", "").split(","))):
        return options
    # A private authority vouches for few servers, and the certificates that MySQL makes for itself name no host.
    has_own_authority = options.get("sslrootcert", "system") != "system"
    return options | {"sslmode": "verify-ca" if has_own_authority else "verify-full"}


def is_public(host: str) -> bool:
    if not host or host.startswith("/"):
        return False
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError:
        return True  # the driver asks again, and may be given any address
    return any(_is_global(str(address[0])) for *_, address in found)


def advice(options: dict[str, str], failure: str) -> str:
    """The ways on, if verifying may be why a connection with these settled options failed."""
    if options.get("sslmode", "").startswith("verify") and _TLS_FAULT.search(failure):
        return WAYS_ON
    return ""


def _is_global(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped:
        return address.ipv4_mapped.is_global
    return address.is_global
