"""Whether what stands under a credential's name is the credential, or only says something about it."""

import re

from bot.masking.names import Holds

LONGEST_HARMLESS = 200

_HARMLESS = re.compile(
    r"""
    (?i: true|false|null|none|nil|undefined|yes|no|on|off|enabled|disabled|empty|unset|set|n/a|not[ ]set
       | is|was|must|requires|and|or|for|required|optional|missing|invalid|expired|incorrect|denied|failed|ok|eof
       | timeout|unauthorized|forbidden|redacted|filtered|hidden|masked|(?:files|compat)(?:[ ][a-z]+)*
       | refreshed|renewed|revoked|rotated|updated|(?:password[ ])?(?:updated[ ]successfully|unchanged)
       | invalid_(?:grant|token|client|request)|running|stopped|exited|(?:in)?active
       | include|same-origin|bearer|basic|string|str|text|bytea|blob|uuid|jsonb?|(?:big)?int(?:eger)?
       | (?:n?var|n)?(?:char2?|binary)(?:\(\w+\)?)? )
    | \*\*\*(?:[,;|].*)? | [*?.…_\-=|>{}\[\]()<,;:~]+ | x{3,}              # already masked, or only punctuation
    | \$\{[\w.]+\}? | \$[A-Z][A-Z_]+ | \$[a-z]+_[a-z_]+ | \$\d\d? | \$\(.*  # a variable
    | \{\{.* | <%.* | %s | %\(\w+\)s? | %[\w()]+% | \{[a-z_]*\}?            # a template
    | [<\[(](?i:[a-z _-]*(?:redacted|filtered|hidden|masked|removed|set|nil|null|none|empty|password|token|key))[>\])]?
    | <\d+[ ]bytes> | (?:错误|不正确|过期|已|未|不能|无效|失败|成功)[\u4e00-\u9fff]*
    | (?:19|20)\d\d-[01]\d-[0-3]\d[T ]\d\d:[\d:.]+(?:Z|[-+][\d:]+)? | chauthtok\):?
    | (?:process\.env|os\.environ|settings|self|this|var)\.[A-Za-z_.]+     # code that fetches it
    | / | /(?:etc|run|var|home|root|opt|srv|usr|tmp|mnt|data|app)(?:/\S*)?  # where it is kept
    | (?:~|\.\.?|/[a-z]+)/[a-z0-9_./-]+ | [\w./-]+\.(?:pem|key|crt|p12|jks|json|txt)
    """,
    re.VERBOSE,
)
_DATE_OR_ADDRESS = re.compile(r"(19|20)\d\d-[01]\d-[0-3]\d|(\d{1,3}\.){3}\d{1,3}(:\d+)?")
_SMALL_NUMBER = re.compile(r"-?\d{1,5}(\.\d+)?([a-z]{1,2}|%)?")
_LETTERS_AND_DIGITS = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*+\d)(?=\d*+[A-Za-z])[A-Za-z0-9]{4}")
_GENERATED = re.compile(r"[\w+/=.~%-]{12,}", re.ASCII)


def is_secret(value: str, holds: Holds) -> bool:
    if holds is Holds.NOTHING or not value.strip():
        return False
    if len(value) > LONGEST_HARMLESS:
        return holds is not Holds.PERHAPS or " " not in value
    if _HARMLESS.fullmatch(value):
        return False
    if holds is Holds.PERHAPS:
        return looks_generated(value)
    if holds is Holds.PASSWORD:  # a person may choose a number, or their birthday
        return True
    return not _SMALL_NUMBER.fullmatch(value) and not _DATE_OR_ADDRESS.fullmatch(value)


def looks_generated(value: str) -> bool:
    return bool(_GENERATED.fullmatch(value)) and mixes_letters_and_digits(value)


def mixes_letters_and_digits(value: str) -> bool:
    """True of `hunter2`. False of words, numbers, dates and `1200ms`."""
    return bool(_LETTERS_AND_DIGITS.search(value)) and not _SMALL_NUMBER.fullmatch(value)
