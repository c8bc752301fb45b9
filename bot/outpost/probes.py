"""Asks whether a URL or a port answers: one GET with no credentials, from a confined child."""

import contextlib
import encodings.idna  # noqa: F401  (a confined child cannot always import)
import http.client
import ipaddress
import re
import socket
import ssl
import time
from typing import Any
from urllib.parse import SplitResult, quote, urlsplit

from bot.outpost.output import up_to_a_break
from bot.outpost.protocol import Refused
from bot.sandbox import note

MAX_TARGET, BODY_BYTES, NEAR_EXPIRY = 2000, 2000, 14 * 86400
# The metadata services that are not link-local: Alibaba, Volcengine, Azure, Oracle, and AWS and Google over IPv6.
METADATA = ("100.100.100.200", "100.96.0.96", "168.63.129.16", "192.0.0.192", "fd00:ec2::/32", "fd20:ce::254")
WRAPPED = ("::ffff:0:0/96", "64:ff9b::/96", "64:ff9b:1::/48")  # IPv4 in IPv6's clothes
BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")


def read_target(target: str) -> SplitResult:
    if len(target) > MAX_TARGET or not target.isprintable() or re.search(r"[ \\]", target):
        raise Refused(f"a target is one address of at most {MAX_TARGET} characters, with no space or backslash.")
    with contextlib.suppress(ValueError):
        url = urlsplit(target if "://" in target else f"//{target}")
        if "@" in url.netloc:
            raise Refused("a probe sends no credentials. Leave out the part before @.")
        whole = url.scheme in ("http", "https") or (url.port and url.netloc == target)
        if whole and url.port != 0 and (url.hostname or "").encode("idna"):
            return url
    raise Refused("a target is a URL such as https://example.com/health, or a host and port such as db1:5432.")


def is_forbidden(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if any(address in ipaddress.ip_network(net) for net in WRAPPED):
        address = ipaddress.IPv4Address(address.packed[12:])
    is_metadata = any(address in ipaddress.ip_network(net) for net in METADATA)
    return address.is_link_local or address.is_multicast or is_metadata


def probe(target: str, seconds: float) -> dict[str, Any]:
    """Notes each line of its report at once, so that the deadline loses none. Returns fields of the response."""
    url, began, faults = read_target(target), time.monotonic(), []
    port = url.port or (443 if url.scheme == "https" else 80)

    def report(text: str) -> None:
        note(f"{text} (at {(time.monotonic() - began) * 1000:.0f} ms)")

    try:
        found = socket.getaddrinfo(url.hostname, port, type=socket.SOCK_STREAM)
        addresses = list(dict.fromkeys(str(each[4][0]) for each in found))
        if any(map(is_forbidden, addresses)):
            raise Refused(
                f"{url.hostname} is a link-local, multicast or cloud metadata address, which is never probed."
            )
        report(f"resolved: {', '.join(addresses)}")
        connection = _connect(addresses, port, seconds)
        report(f"connected: {connection.getpeername()[0]} port {port}")
        if url.scheme == "https":
            try:
                connection = _context(verify=True).wrap_socket(connection, server_hostname=url.hostname)
            except ssl.SSLCertVerificationError as error:
                faults.append(f"the certificate is not valid: {error.verify_message}")
                note(faults[-1])
                connection = _connect(addresses, port, seconds)
                connection = _context(verify=False).wrap_socket(connection, server_hostname=url.hostname)
            report(f"encrypted: {connection.version()}")
            faults += _certificate(connection)
        with connection:
            if url.scheme:
                response = _get(connection, url)
                report(status := f"HTTP {response.status} {response.reason[:100]}")
                faults += [status] if response.status >= 400 else []
                _show(response, connection)
    except (OSError, http.client.HTTPException) as error:
        cause = "the name does not resolve" if isinstance(error, socket.gaierror) else "no answer"
        cause = cause if isinstance(error, OSError) else "the answer is not HTTP"
        report(fault := f"{cause}: {str(getattr(error, 'strerror', None) or error)[:200].strip()}")
        return {"exit_code": 1, "failing": "; ".join([fault, *faults])}
    return {"failing": "; ".join(faults)}


def _connect(addresses: list[str], port: int, seconds: float) -> socket.socket:
    """To an address that was checked, never to the name, which could resolve differently a second time."""
    for address in addresses[:-1]:
        try:
            connection = socket.create_connection((address, port), seconds / len(addresses))
        except OSError as error:
            note(f"{address}: {error.strerror or error}")
        else:
            connection.settimeout(seconds)
            return connection
    return socket.create_connection((addresses[-1], port), seconds)


def _context(verify: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context
    context.load_default_certs()
    for bundle in BUNDLES:  # a Python from uv or conda looks elsewhere
        with contextlib.suppress(OSError):
            context.load_verify_locations(bundle)
            break
    return context


def _certificate(connection: Any) -> list[str]:
    info = connection._sslobj.get_unverified_chain()[0].get_info()  # the public call hides an untrusted one
    subject, issuer = (", ".join("=".join(part[0]) for part in info[key]) for key in ("subject", "issuer"))
    names = ", ".join(name for _, name in info.get("subjectAltName", ()) if isinstance(name, str))
    start, end = (ssl.cert_time_to_seconds(info[key]) for key in ("notBefore", "notAfter"))
    expiry, left = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(end)), end - time.time()
    note(f"certificate: {subject}; names: {names[:300] or 'none'}; issuer: {issuer}")
    note(f"expires: {expiry}, in {left / 86400:.1f} days" if left > 0 else f"expired: {expiry}")
    near = 0 < left < min(NEAR_EXPIRY, (end - start) / 4)  # some are issued for a few days only
    return [f"the certificate expires soon, at {expiry}"] if near else []


def _get(connection: socket.socket, url: SplitResult) -> http.client.HTTPResponse:
    path = quote((url.path or "/") + (f"?{url.query}" if url.query else ""), safe="%/?&=:@!$'()*+,;[]")
    host = re.sub(r"^[^:\[]+", lambda name: name[0].encode("idna").decode(), url.netloc)
    lines = [f"GET {path} HTTP/1.1", f"Host: {host}", "User-Agent: pocketops", "Accept: */*"]
    connection.sendall("\r\n".join([*lines, "Connection: close", "", ""]).encode())
    response = http.client.HTTPResponse(connection, method="GET")
    response.begin()
    while response.status < 200:  # 103 Early Hints comes before the real answer
        response.headers = None  # type: ignore[assignment]
        response.begin()
    return response


def _show(response: http.client.HTTPResponse, connection: socket.socket) -> None:
    for header in ("Location", "Server", "Content-Type", "Content-Length", "Retry-After"):
        if value := response.getheader(header):
            note(f"{header}: {value[:500]}" + (" (not followed)" if header == "Location" else ""))
    body, until, whole = b"", time.monotonic() + 1, False  # a stream of events never ends
    connection.settimeout(1)
    with contextlib.suppress(OSError, http.client.HTTPException):
        while not whole and len(body) <= BODY_BYTES and time.monotonic() < until:
            body += (data := response.read1(BODY_BYTES + 1 - len(body)))
            whole = not data
    if not whole or response.length:  # or it ended before its Content-Length
        body = up_to_a_break(body) + b"\n[the rest of the body was not read]"
    note("\n" + body.decode(errors="surrogateescape"))
