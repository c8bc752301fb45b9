"""The files that nothing may read or take in, known by their name or by their start."""

import re

_ALWAYS = re.compile(r"\.env(rc)?($|[^a-z])|^(id|ssh_host)_(rsa|dsa|ecdsa|ed25519)(?!.*\.pub$)", re.I)
_USER_LIST = re.compile(r"userlist\.txt($|[-._~ ])", re.I)  # PgBouncer's passwords
# These are secret with any ending, as copies have (tls.key.new, shadow-), unless it marks an ordinary file.
_WITH_COPIES = re.compile(
    r"(\.(key|p12|pfx|jks|keystore|ppk)|key\.pem|^(env|environ|g?shadow|\.(pgpass|netrc|my\.cnf|git-credentials)))"
    r"($|[-._~ ])",
    re.I,
)
_ORDINARY = re.compile(r"\.(log([-.][\d.-]*(gz|xz)?)?|pub|py|js|ts|go|rb|md|[ct]sv|xlsx?|service|timer)$", re.I)
# A repository's objects hold every secret that was ever committed, and printf and zcat can unpack them.
_FOLDER = re.compile(r"(^|/)(\.envs?|\.?env\.d|\.env\.[^/]*)/|\.git/(.*/)?objects/", re.I)
_PRIVATE_KEY = re.compile(rb"BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)? ?-{4,5}(\s|\\n|\\r)+[\w+/]|PuTTY-User-Key-File-")
_KEY_LINE = re.compile(r"[\s+:-](?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9+/]{64,72}\s*$")


def is_secret(path: str) -> bool:
    """Takes a name or a path, with / between its parts."""
    name = path.rpartition("/")[2]
    if _FOLDER.search(path) or _ALWAYS.search(name) or _USER_LIST.match(name):
        return True
    return bool(_WITH_COPIES.search(name)) and not _ORDINARY.search(name)


def holds_private_key(start: bytes) -> bool:
    return bool(_PRIVATE_KEY.search(start))


def looks_like_part_of_a_key(line: str) -> bool:
    """For a line that is shown without those around it, which would have marked it as a key."""
    return bool(_KEY_LINE.search(f" {line[-80:]}"))
