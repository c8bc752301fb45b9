"""Credentials that are known by their own shape, or by their place in an address or a command.

In each pattern, the group `secret` is what gets masked. A repeat that may fail has a bound, so time is linear.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bot.masking.names import Holds
from bot.masking.values import is_secret


class Stretch(NamedTuple):
    start: int
    end: int


_PREFIXED = r"""
    # Password hashes
      \$2[abxy]?\$\d\d\$[\w./+-]+
    | \$(?:2[abxy]|[1567]|g?y|[APHS]|apr1|argon2i?d?|scrypt|sha1|md5|pbkdf2[\w-]{0,10}|bcrypt-sha256)\$
      (?=[\w$=,]{0,80}?[\w./+-]{8}) (?:[\w$./+=-]|,(?=[a-z]=))+
    | SCRAM-SHA-\d{1,3}\$[\w$:+/=-]+
    | (?:pbkdf2[_:]sha\d{1,3}|bcrypt_sha256|scrypt|argon2|bcrypt)(?::\d{1,9}){0,3}\$(?:[\w$./+=-]|,(?=[a-z]=)){8,}
    | \{(?:S?SHA\d{0,3}|S?MD5|CRYPT|PBKDF2\w{0,10}|bcrypt|noop|pbkdf2|scrypt|argon2)\}[\w$./+=-]{6,}
    | md5[0-9a-f]{32}\b | \*[0-9A-F]{40}\b | AQAAAA[EI]AA[\w+/=]{40,}
    # Keys of well-known services
    | (?:[sr]k_(?:live|test)|whsec|github_pat|dckr_pat|do[por]_v1|shp(?:at|ss|ca)|glsa|sntry[su]|lin_api)_[\w+=-]{8,}
    | (?:gh[pousr]|npm|hf|gsk|glc|ntn|sbp)_[A-Za-z0-9]{20,}[\w=-]*
    | (?:gl(?:pat|rt|dt|ptt)|xox[abeprs]|xapp|GOCSPX|tskey|AGE-SECRET-KEY|sk-(?:proj|ant|or|svcacct))-[\w-]{10,}
    | (?:sk|xai)-(?=[\w-]{0,60}?[A-Za-z0-9]{16})[\w-]{20,}
    | (?:AKIA|ASIA)[0-9A-Z]{16}\b | LTAI[A-Za-z0-9]{12,} | AKID[A-Za-z0-9]{28,} | AIza[\w-]{30,} | pypi-AgE[\w-]{20,}
    | (?:ya29|hv[sb])\.[\w.-]{20,} | SG\.[\w-]{16,64}\.[\w-]{16,}
    | (?:bot)?\d{6,12}:AA[\w-]{30,}
    # A JSON Web Token
    | eyJ[\w-]{8,1000}\.[\w-]{2,}(?:\.[\w-]*){0,3}
"""
_WHOLE_VALUE = re.compile(_PREFIXED, re.VERBOSE | re.ASCII)
_KEY_BEGINS = r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
_LONG_WORD = re.compile(r"\S{10}")

_IN_LONG_WORDS = [
    re.compile(pattern, re.VERBOSE | re.ASCII)
    for pattern in (
        rf"(?:(?<![A-Za-z0-9])|(?<=\\n))(?P<secret>{_PREFIXED})",
        # A password in an address. It may hold an @ or a /, but digits alone before a / are a port.
        r""":(?://|\\/\\/)[^\s:/"',|\[]{0,200}:(?!\d{1,5}[,;|/?\#])(?P<secret>[^\s/"']{1,200}|[^\s"'@]{1,200})@""",
        r"://(?=[A-Za-z_-]{0,100}\d)(?P<secret>[\w-]{24,200})@",  # a token in the user's place
        # A field of a form or of JSON that was encoded for an address or for HTML
        r"(?i:password|token|secret|api_?key)(?:%3D|%22%3A%22|&quot;:[ ]?&quot;)(?P<secret>(?:(?!%2[26])[^\s&\"'])+)",
        # A one-time code or a session in an address. A short value there is more often a status or an article's number.
        r"[?&](?i:(?:js_|auth_?)?code|ticket|sid)=(?=[^\s&]{0,99}\d)(?=[^\s&]{0,99}[a-z])(?P<secret>[\w%/+=.~-]{20,})",
        r"ftqq\.com/(?P<secret>SC[TU]\w{16,})",
        # The bot's own addresses. The start of an alert address is its public name.
        r"/alerts/[0-9a-f]{8}(?P<secret>[0-9a-f]{32})",
        r"/ping/(?=[a-z_-]{0,100}[A-Z0-9])(?P<secret>[\w-]{16,})",
        # Other services' addresses that are their own password
        r"""(?:hooks\.slack\.com/(?:services|workflows|triggers)|discord(?:app)?\.com/api/webhooks|/bot/v2/hook
            |hc-ping\.com|webhook\.office\.com/webhookb2)/(?P<secret>[\w/@-]{16,})""",
    )
]
_WITH_AN_AT = [
    re.compile(pattern, re.VERBOSE | re.ASCII)
    for pattern in (
        # With no scheme: user:password@tcp(db:3306)/shop
        r"""(?<![^\s"'=(])[\w.-]{1,64}:(?!//)(?P<secret>[^\s"']{1,200})@(?:(?:tcp[46]?|unix)?\(|/\w)""",
        # user:password@db:3306 or @db/shop. A plain word there is more often a name, as in client:ann@db:3306.
        r"""(?<![^\s"'=(])(?!jdbc:)[\w.-]{1,64}:(?!//|\\/|[a-z.]{1,200}@)(?P<secret>[^\s"']{6,200})
            @(?!sha256:)[\w.-]{1,100}(?::\d{2,5}(?![\w:])|/\w)""",
        r"jdbc:oracle:\w{1,10}:\w{1,64}/(?P<secret>[^\s@]{1,200})@",
    )
]
# PgBouncer's list of users, also after grep's or diff's prefix. A plain word or a path there is more often no password.
_QUOTED_PAIR = re.compile(
    r"""(?m)(?:^[-+;]?|^[^\s"]{1,200}:)"[\w.@-]{1,64}" "(?![A-Za-z]{1,200}"|/)(?P<secret>[^\s"]{6,200})"(?: "")?\r?$"""
)
_PRIVATE_KEY = re.compile(
    rf"{_KEY_BEGINS}(?P<secret>(?:(?!-----(?:BEGIN|END) )(?s:.))*+(?=-----END )"
    r"|(?:[\w+/=\\\r\n]|[ \t]++(?=\S{40}))*+)"  # if its end was cut off, as far as it looks like a key
)
# What is left of a key after `tail`, or after the middle of long output was left out
_END_OF_KEY = re.compile(r"(?m)^(?P<secret>(?:[ \t+-]{0,40}[A-Za-z0-9+/=]{4,100}\r?\n)++)(?P<end>[ \t+-]*END .*)?")

_ARGUMENT = r"""["']?(?P<secret>(?<=")[^"\t\n]+|(?<=')[^'\t\n]+|(?![,;|])[^\s"']*[^\s"',;|])"""
_LATER = r"(?:(?:(?! \| )[^\t\n]){0,300}? )??"  # in the same command
_NO_PORTS = r"(?!\d+:\d)"  # docker run --name mongo -p 27017:27017
_NOT_A_WORD = r"(?=\S{6})(?=\S{0,100}?(?:[A-Za-z]\d|\d[A-Za-z]))"
_BY_WORD = {  # each pattern is tried only on text that holds its word
    word: re.compile(pattern, re.ASCII | re.MULTILINE)
    for words, pattern in {
        "mysql mariadb": rf"\b(?:mysql|mariadb)[\w-]{{0,20}} {_LATER}-p{_NO_PORTS}{_ARGUMENT}",
        "-cli": rf"\b(?:redis|valkey|keydb)-cli {_LATER}(?:-a ?+|(?i:auth) ){_ARGUMENT}",
        "mongo": rf"\bmongo(?!d\b)\w{{0,20}} {_LATER}-p ?+{_NO_PORTS}{_ARGUMENT}",
        "sshpass": rf"\bsshpass (?:-v )?-p ?+{_ARGUMENT}",
        "login": rf"\b(?:docker|podman|az|oc|helm registry) login {_LATER}-p ?+{_ARGUMENT}",
        "rabbitmqadmin": rf"\brabbitmqadmin {_LATER}-p ?+{_ARGUMENT}",
        "7z rar": rf"\b(?:7z[az]?|rar|unrar) {_LATER}-p{_ARGUMENT}",
        "sqlcmd bcp mosquitto ipmitool zip": (
            rf"\b(?:sqlcmd|bcp|mosquitto_[ps]ub|ipmitool|zip|unzip) {_LATER}-P ?+{_ARGUMENT}"
        ),
        "vault": rf"\bvault login (?!-){_ARGUMENT}",
        "rabbitmqctl": rf"\brabbitmqctl (?:add_user|change_password) \S{{1,100}} {_ARGUMENT}",
        "htpasswd": rf"\bhtpasswd -\w{{0,4}}b\w{{0,4}} \S{{1,200}} \S{{1,100}} {_ARGUMENT}",
        "ss-": rf"\bss-(?:server|local) {_LATER}-k ?+{_ARGUMENT}",
        "lftp": rf"\blftp {_LATER}-u ?[^\s,]{{1,100}},{_ARGUMENT}",
        # In any program. These options also take ports and groups, so the value must not look like one.
        "-u": rf" (?:-u \S{{1,64}} -p |--user[ =][\w.-]{{1,64}}:){_NOT_A_WORD}{_ARGUMENT}",
        "ldap": rf"\bldap[a-z]{{3,10}} {_LATER}-w ?+{_ARGUMENT}",
        "openssl": rf"\bopenssl {_LATER}(?:-k |pass:){_ARGUMENT}",
        "curl etcdctl": rf"\b(?:curl|etcdctl) {_LATER}(?:-[a-zA-Z]{{0,4}}[uU]|--(?:proxy-)?user)[ =]?"
        rf"[^\s:]{{1,200}}:(?!//){_ARGUMENT}",
        "smbclient": rf"\bsmbclient {_LATER}-U ?[^\s%]{{1,100}}%{_ARGUMENT}",
        "sqlplus expdp impdp": r"\b(?:sqlplus|expdp|impdp) (?:-\w+ )?\w{1,64}/(?P<secret>[^\s@]+)",
        "auth": rf"(?:stats auth |-auth[ =]|(?i:[_.]auth=))[\"']?[\w.-]{{1,64}}:(?!//){_ARGUMENT}",
        "sentinel": rf"\bsentinel auth-pass \S{{1,100}} {_ARGUMENT}",
        ">": r"(?:^|\bSETUSER |\bsetuser |(?<=[:+-]))(?:user )?[\w.-]{1,64} on (?:\S{1,100} ){0,20}?>(?P<secret>\S+)",
        "machine": rf"\bmachine \S{{1,200}} login \S{{1,100}} password {_ARGUMENT}",  # .netrc
        "sk": r"(?i:(?<![a-z\d])sk)[\"']? ?[:=] ?[\"']?(?=[A-Za-z]{0,60}\d)(?P<secret>[\w+/=-]{20,})",  # beside an AK
        "community": rf"^r[ow]community6?[ \t]+{_ARGUMENT}",
        "identified": rf"(?i:\bidentified (?:(?:with|via) \S{{1,40}} )?(?:by|as|using) )(?=[\"']){_ARGUMENT}",
        "temporary": r"temporary password is generated for \S{1,100} (?P<secret>\S+)",
        "bearer": r"\b[Bb]earer +(?=[A-Za-z_.~+/-]{0,100}\d)(?P<secret>[\w.~+/=-]{12,})",
        "密码": r"密码[是为] ?(?P<secret>[!-~]{4,})",
        ":5432: :*:": r"^[\w.*-]{1,100}:(?:5432|\*):[\w*-]{1,64}:[\w.-]{1,64}:(?P<secret>\S+)\r?$",  # .pgpass
    }.items()
    for word in words.split()
}
_ANY_WORD = re.compile("|".join(re.escape(word) for word in _BY_WORD))


def is_credential_value(value: str) -> bool:
    """Whether a prefix marks the whole value as a hash or a key. Bare hex is neither."""
    value = value.strip()
    return bool(_WHOLE_VALUE.match(value) or re.match(_KEY_BEGINS, value))


def find_by_shape(text: str, lower_text: str) -> Iterator[Stretch]:
    for pattern in _worth_trying(text, lower_text):
        for match in pattern.finditer(text):
            if is_secret(match["secret"], Holds.PASSWORD):
                yield Stretch(*match.span("secret"))
    if "PRIVATE KEY" in text:
        yield from _private_keys(text)


def _worth_trying(text: str, lower_text: str) -> list[re.Pattern[str]]:
    """Most text holds no credential, and these tests cost far less than the patterns."""
    patterns = []
    if _LONG_WORD.search(text):
        patterns += _IN_LONG_WORDS
    if "@" in text:
        patterns += _WITH_AN_AT
    if '" "' in text:
        patterns.append(_QUOTED_PAIR)
    if _ANY_WORD.search(lower_text):
        patterns += {pattern for word, pattern in _BY_WORD.items() if word in lower_text}
    return patterns


def _private_keys(text: str) -> Iterator[Stretch]:
    for match in _PRIVATE_KEY.finditer(text):
        yield Stretch(*match.span("secret"))
    for match in _END_OF_KEY.finditer(text):
        if "PRIVATE KEY" in (match["end"] or ""):
            yield Stretch(*match.span("secret"))
