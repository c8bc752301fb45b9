"""What a probe may be sent to."""

import ipaddress
import re
from urllib.parse import SplitResult, urlsplit

from bot.outpost.protocol import Refused

MAX_TARGET = 2000
# The metadata services that are not link-local: Alibaba, Volcengine, Azure, Oracle, and AWS and Google over IPv6.
METADATA = ("100.100.100.200", "100.96.0.96", "168.63.129.16", "192.0.0.192", "fd00:ec2::/32", "fd20:ce::254")
WRAPPED = ("::ffff:0:0/96", "64:ff9b::/96", "64:ff9b:1::/48")  # IPv6 addresses that end in an IPv4 one
_FORMS = "a target is a URL such as https://example.com/health, or a host and port such as db1:5432."


def read_target(target: str) -> SplitResult:
    if len(target) > MAX_TARGET or not target.isprintable() or re.search(r"[ \\]", target):
        raise Refused(f"a target is one address of at most {MAX_TARGET} characters, with no space or backslash.")
    try:
        url = urlsplit(target if "://" in target else f"//{target}")
        if "@" in url.netloc:
            raise Refused("a probe sends no credentials. Leave out the part before @.")
        host = (url.hostname or "").encode("idna")
        port = url.port
    except ValueError:
        raise Refused(_FORMS) from None
    is_url = url.scheme in ("http", "https")
    is_host_and_port = port is not None and url.netloc == target
    if not host or port == 0 or not (is_url or is_host_and_port):
        raise Refused(_FORMS)
    return url


def is_forbidden(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if any(address in ipaddress.ip_network(network) for network in WRAPPED):
        address = ipaddress.IPv4Address(address.packed[12:])
    is_metadata = any(address in ipaddress.ip_network(network) for network in METADATA)
    return address.is_link_local or address.is_multicast or is_metadata
