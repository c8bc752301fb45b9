"""What the name of a column, field, variable or option says about its value."""

import re
from enum import Enum, auto
from functools import lru_cache

LONGEST_NAME = 100  # only this much of a name's end is read

# Every name that may hold a credential has one of these in it, in lower case.
HINT = "pass|pw|psw|secret|token|key|auth|cred|cookie|salt|psk|sig|sess|mi_?ma|miyao|kouling|_pat|codes|jwt"
CHINESE = "密码|密碼|口令|密钥|秘钥|令牌|授权码"


class Holds(Enum):
    NOTHING = auto()
    PERHAPS = auto()  # a credential only if the value looks like one
    KEY = auto()  # a token or key, which a machine made
    PASSWORD = auto()  # which a person may have chosen, so it can be any text


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[\u4e00-\u9fff]+")
_PASSWORD = re.compile(
    r"(pass(word|phrase|code)s?|passwd?|psw|pswd|pwd|pword|mima|kouling|(root|bind|user|^)pw|密码|密碼|口令)(hash|salt|md)?$"
)
_PASS = re.compile(r"(?<!by)(?<!com)(?<!sur)(?<!over)(?<!under)(?<!tres)(?<!low)(?<!high)(?<!ask)pass(hash)?$")
_KEY = re.compile(
    r"(secret|token|miyao|密钥|秘钥|令牌|授权码)(hash|key)?$"
    r"|^(credentials?|creds|authorization|(set)?cookie|salt|psk|jwt|masterauth|jsessionid|phpsessid)$"
)
_TWO_WORDS = re.compile(
    r"(api|access|secret|private|priv|app|application|auth|sign|signing|encrypt|encryption|crypt|crypto|cipher|aes|hmac"
    r"|jwt|license|licence|master|client|session|account|shared|subscription|integration|deploy|consumer|webhook|admin"
    r"|ssh|ssl|tls|rsa|nonce|loggedin|mch|merchant|pay|t?otp|mfa|security)keys?"
    r"|(basic|http|proxy|redis|rediscli)auth|(recovery|backup)codes|(mail|smtp)authcode|(github|gh|gitlab|devops)pat|mima"
    r"|(secret|security)answer|seedphrase|mnemonic|password|passphrase|presharedkey|authenticationstring"
)
_RELATED = re.compile(r"passw(or)?d|secret|token|apikey")  # anywhere in a name
_RELATED_ENDINGS = {"key", "keys", "auth", "jwt", "sig", "sign", "signature", "session", "sessionid"}

# After the noun, these say only which copy of the credential it is, or how it is written.
_FORMS = _set("""
    hash hashed digest encrypted enc crypt crypted cipher ciphertext md sha bcrypt b base hex plain plaintext clear raw
    value val str text data old new prev previous current confirm confirmation again tmp temp bak backup v
    prod production live dev test staging ro rw primary replica master slave db 哈希""")
# At a name's end, these make it a fact about a credential.
_FACTS = _set("""
    id ids uid uuid name names type kind at time date ts on by count used usage limit length len size ttl age days
    expiry expires expire expired expiration lifetime timeout file path dir url uri endpoint host server address addr
    ref arn header field prefix policy method mode algorithm alg scheme encoder encryption authentication provider
    version status state error errors reason format enabled required fingerprint symbol class""")
# Inside an object that has a credential's name, these are facts too.
_BESIDE = _set("""
    user username login email owner role roles scope scopes permissions domain region description label min max
    attempts message decision result source total amount currency price""")
# Before the noun, these make it a switch or something that is done.
_VERBS = _set("""
    has is use uses no ask skip need needs allow enable show hide force change changed update reset forgot check get
    fetch parse validate invalid bad wrong missing""")
_OTHER_TOKENS = _set("""
    page next continuation pagination cursor sync cancel cancellation max min num total input output prompt completion
    cached first last per eos bos pad unk start end stop unexpected used consume consumed cost""")
_OTHER_SECRETS = _set("existing pull top")  # Kubernetes refers to a secret by its name
_OTHER_PASSES = _set("""
    first second single multi one two battle season game day boarding gate exam test audit review qc qa render""")
_NGINX_PASSES = _set("proxy fastcgi uwsgi scgi grpc memcached")
_OTHER_KEYS = _set("""
    primary foreign unique sort partition shard sharding row cache lock routing idempotency dedup group object s file
    public pub host index meta option config setting message translation duplicate hash map redis issue project""")


def is_credential_name(name: str) -> bool:
    """True of `password_hash`, `apiKey` and `mima`. False of `tokens_used` and `password_changed_at`."""
    return what_it_holds(name) in (Holds.KEY, Holds.PASSWORD)


def what_it_holds(name: str) -> Holds:
    return _judge(name[-LONGEST_NAME:])


def describes_a_credential(key: str) -> bool:
    """For a key of an object that has a credential's name. True of `user` and `expires_at`."""
    noun = _last_word(key)
    return noun in _FACTS or noun in _BESIDE


def what_a_member_holds(owner: str, owner_holds: Holds, key: str, is_alone: bool) -> Holds:
    """For a key of the object `owner`. `is_alone`: it is the object's only key."""
    if is_credential_name(key):
        return what_it_holds(key)
    if owner_holds is Holds.NOTHING or describes_a_credential(key):
        return Holds.NOTHING
    is_one_of_many = _last_word(owner) in ("keys", "codes", "passwords")
    if is_alone or is_one_of_many or _last_word(key) in _FORMS or _last_word(key) == "key":
        return owner_holds
    return Holds.PERHAPS


def names_of_counts() -> str:
    """A pattern for names such as `max_token` and `has_password`, where a database must tell them by itself."""
    verbs = "|".join(sorted(_VERBS - {"reset"}))
    tokens = "|".join(sorted(_OTHER_TOKENS))
    passes = "|".join(sorted(_OTHER_PASSES))
    return f"(?:{verbs})[-_]?(?:password|secret|token|api_?key)|(?:{tokens})[-_]?token|(?:{passes})[-_]pass"


def names_of_forms() -> str:
    """A pattern for the words that may follow a credential's name, as `old` does in `password_old`."""
    return "|".join(sorted(_FORMS))


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _last_word(name: str) -> str:
    words = _words(name[-LONGEST_NAME:])
    return words[-1] if words else ""


@lru_cache(maxsize=4096)
def _judge(name: str) -> Holds:
    words = _words(name)
    while len(words) > 1 and words[-1] in _FORMS:
        words.pop()
    if not words or words[-1] in _FACTS:
        return Holds.NOTHING
    noun = words[-1]
    before = words[-2] if len(words) > 1 else ""
    if _means_something_else(before, noun, name):
        return Holds.NOTHING

    holds = _by_its_end(words)
    if holds is Holds.NOTHING:
        return Holds.PERHAPS if _may_be_one(words) else Holds.NOTHING
    if (before, noun) == ("reset", "token"):  # it opens an account, whereas reset_password is a page
        return holds
    if before in _VERBS or words[0] in ("has", "is") or name.startswith("是否"):
        return Holds.PERHAPS
    return holds


def _means_something_else(before: str, noun: str, name: str) -> bool:
    if noun == "token":
        return before in _OTHER_TOKENS
    if noun == "secret":
        return before in _OTHER_SECRETS
    if noun == "key":
        return before in _OTHER_KEYS
    if noun == "pass" and not name.isupper():  # PROXY_PASS in an environment is a password
        return before in _OTHER_PASSES or before in _NGINX_PASSES
    return noun == "nopasswd"  # in sudoers


def _may_be_one(words: list[str]) -> bool:
    return words[-1] in _RELATED_ENDINGS or any(word in ("key", "pwd") or _RELATED.search(word) for word in words)


def _by_its_end(words: list[str]) -> Holds:
    noun = words[-1]
    if words == ["pass"]:  # also a count of tests, so a small number under it stays
        return Holds.KEY
    if _PASSWORD.search(noun) or _PASS.search(noun):
        return Holds.PASSWORD
    if _KEY.search(noun):
        return Holds.KEY
    for count in (1, 2, 3):
        if _TWO_WORDS.fullmatch("".join(words[-count:])):
            return Holds.KEY
    return Holds.NOTHING
