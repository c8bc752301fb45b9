"""Asks whether a URL or a port answers: a GET with no credentials. This runs in a confined child."""

import contextlib
import encodings.idna  # noqa: F401  (a confined child cannot always import)
import http.client
import re
import socket
import ssl
import time
from typing import Any
from urllib.parse import SplitResult, quote, urljoin

from bot.outpost.output import up_to_a_break
from bot.outpost.protocol import Refused
from bot.outpost.targets import is_forbidden, read_target
from bot.sandbox import note

BODY_BYTES = 2000
NEAR_EXPIRY_SECONDS = 14 * 86400
MAX_REDIRECTS = 5
REDIRECTS = (301, 302, 303, 307, 308)
SHOWN_HEADERS = ("Server", "Content-Type", "Content-Length", "Retry-After")
BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
_SAFE_IN_A_PATH = "%/?&=:@!$'()*+,;[]"


def probe(target: str, seconds: float, watch: bool = False, authorities: str = "") -> dict[str, Any]:
    """Notes each line of its report at once, so that the deadline loses none. Returns fields of the response.

    `authorities` is a file of certificates to trust besides the system's."""
    attempt = _Probe(seconds, watch, authorities)
    try:
        attempt.follow(read_target(target))
    except (OSError, http.client.HTTPException) as error:
        fault = _explained(error)
        attempt.report(fault)
        return {"exit_code": 1, "failing": "; ".join([fault, *attempt.faults]), "summary": fault, "data": attempt.data}
    failing = "; ".join(dict.fromkeys(attempt.faults))
    return {"failing": failing, "summary": attempt.summary, "blind": attempt.blind, "data": attempt.data}


class _Probe:
    def __init__(self, seconds: float, watch: bool, authorities: str) -> None:
        self.faults: list[str] = []
        self.summary = ""
        self.blind = ""
        self.data: dict[str, Any] = {}  # the last status and certificate, for the standard checks
        self._seconds = seconds
        self._watch = watch
        self._authorities = authorities
        self._began = time.monotonic()

    def report(self, text: str) -> None:
        note(f"{text} (at {(time.monotonic() - self._began) * 1000:.0f} ms)")

    def follow(self, url: SplitResult) -> None:
        """A watch follows redirects, since a page that only redirects says nothing of the site behind it."""
        location = self._visit(url)
        if not self._watch:
            return
        for _ in range(MAX_REDIRECTS):
            if not location:
                return
            try:
                url = _redirected(url, location)
                location = self._visit(url)
            except Refused as error:
                self.blind = f"a redirect was not followed: {error}"
                return
        if location:
            self.blind = f"it redirects more than {MAX_REDIRECTS} times, or in a loop"

    def _visit(self, url: SplitResult) -> str:
        """Gives where it redirects to, if it does."""
        with self._open(url) as connection:
            self.summary = "connected"
            if not url.scheme:
                return ""
            response = _get(connection, url)
            self.summary = f"HTTP {response.status} {response.reason[:100]}"
            self.report(self.summary)
            self.data["status"] = response.status
            if response.status >= 400:
                self.faults.append(self.summary)
            location = response.getheader("Location", "")
            if location:
                note(f"Location: {location[:500]}" if self._watch else f"Location: {location[:500]} (not followed)")
            if self._watch and location and response.status in REDIRECTS:
                return location
            self._show(response, connection)
            return ""

    def _open(self, url: SplitResult) -> socket.socket:
        port = url.port or (443 if url.scheme == "https" else 80)
        found = socket.getaddrinfo(url.hostname, port, type=socket.SOCK_STREAM)
        addresses = list(dict.fromkeys(str(address[0]) for *_, address in found))
        if any(map(is_forbidden, addresses)):
            raise Refused(
                f"{url.hostname} is a link-local, multicast or cloud metadata address, which is never probed."
            )
        self.report(f"resolved: {', '.join(addresses)}")
        connection = _connect(addresses, port, self._seconds)
        self.report(f"connected: {connection.getpeername()[0]} port {port}")
        if url.scheme != "https":
            return connection
        why_invalid = ""
        try:
            encrypted = _verifying(self._authorities).wrap_socket(connection, server_hostname=url.hostname)
        except ssl.SSLCertVerificationError as error:
            why_invalid = error.verify_message
            fault = f"the certificate is not valid: {why_invalid}"
            self.faults.append(fault)
            note(fault)
            connection = _connect(addresses, port, self._seconds)
            encrypted = _trusting_anyone().wrap_socket(connection, server_hostname=url.hostname)
        self.report(f"encrypted: {encrypted.version()}")
        self._show_certificate(encrypted, why_invalid)
        return encrypted

    def _show_certificate(self, connection: Any, why_invalid: str) -> None:
        info = connection._sslobj.get_unverified_chain()[0].get_info()  # the public call hides an untrusted one
        names = ", ".join(name for _, name in info.get("subjectAltName", ()) if isinstance(name, str))
        about = f"{_party(info['subject'])}; names: {names[:300] or 'none'}; issuer: {_party(info['issuer'])}"
        note(f"certificate: {about}")
        start = ssl.cert_time_to_seconds(info["notBefore"])
        end = ssl.cert_time_to_seconds(info["notAfter"])
        self.data["certificate"] = {"about": about[:500], "fault": why_invalid, "start": start, "end": end}
        expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(end))
        left = end - time.time()
        if left <= 0:
            note(f"expired: {expiry}")
            return
        note(f"expires: {expiry}, in {left / 86400:.1f} days")
        if left < min(NEAR_EXPIRY_SECONDS, (end - start) / 4):  # some are issued for a few days only
            self.faults.append(f"the certificate expires soon, at {expiry}")

    def _show(self, response: http.client.HTTPResponse, connection: socket.socket) -> None:
        for header in SHOWN_HEADERS:
            if value := response.getheader(header):
                note(f"{header}: {value[:500]}")
        if self._watch and "html" in response.getheader("Content-Type", "").lower():
            return  # markup is no evidence on a phone
        note("\n" + _start_of_body(response, connection).decode(errors="surrogateescape"))


def _redirected(url: SplitResult, location: str) -> SplitResult:
    """Raises Refused unless it stays on the host that was approved."""
    try:
        # http.client has read the header's bytes as Latin-1.
        target = urljoin(url.geturl(), quote(location.strip(), safe=_SAFE_IN_A_PATH + "#", encoding="latin-1"))
    except ValueError:
        raise Refused("its address is malformed.") from None
    destination = read_target(target)
    if not destination.scheme or _host_of(destination) != _host_of(url):
        raise Refused(f"it leads to another host, {destination.hostname}. Watch that address instead.")
    return destination


def _host_of(url: SplitResult) -> bytes:
    return (url.hostname or "").encode("idna")


def _explained(error: Exception) -> str:
    if isinstance(error, socket.gaierror):
        cause = "the name does not resolve"
    elif isinstance(error, OSError):
        cause = "no answer"
    else:
        cause = "the answer is not HTTP"
    detail = getattr(error, "strerror", None) or str(error)
    return f"{cause}: {detail[:200].strip()}"


def _party(name: Any) -> str:
    """A certificate's subject or issuer, such as commonName=shop.example."""
    return ", ".join("=".join(part[0]) for part in name)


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


def _verifying(authorities: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_default_certs()
    for bundle in BUNDLES:  # a Python from uv or conda looks elsewhere
        with contextlib.suppress(OSError):
            context.load_verify_locations(bundle)
            break
    if authorities:
        with contextlib.suppress(OSError):
            context.load_verify_locations(authorities)
    return context


def _trusting_anyone() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


def _get(connection: socket.socket, url: SplitResult) -> http.client.HTTPResponse:
    path = url.path or "/"
    if url.query:
        path += f"?{url.query}"
    host = re.sub(r"^[^:\[]+", lambda name: name[0].encode("idna").decode(), url.netloc)
    lines = [f"GET {quote(path, safe=_SAFE_IN_A_PATH)} HTTP/1.1", f"Host: {host}", "User-Agent: pocketops"]
    lines += ["Accept: */*", "Connection: close", "", ""]
    connection.sendall("\r\n".join(lines).encode())
    response = http.client.HTTPResponse(connection, method="GET")
    response.begin()
    while response.status < 200:  # 103 Early Hints comes before the real answer
        response.headers = None  # type: ignore[assignment]
        response.begin()
    return response


def _start_of_body(response: http.client.HTTPResponse, connection: socket.socket) -> bytes:
    body = b""
    ended = False
    until = time.monotonic() + 1  # a stream of events never ends
    connection.settimeout(1)
    with contextlib.suppress(OSError, http.client.HTTPException):
        while not ended and len(body) <= BODY_BYTES and time.monotonic() < until:
            data = response.read1(BODY_BYTES + 1 - len(body))
            body += data
            ended = not data
    if ended and not response.length:  # it did not end before its Content-Length
        return body
    return up_to_a_break(body) + b"\n[the rest of the body was not read]"
