"""What suggests a secret: the look of a value, and the name of the variable that holds it."""

import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
# What words avoid: five consonants in a row, and the rare letters beside other consonants.
_UNSPEAKABLE = re.compile(
    r"^[^aeiouy]*$|[^aeiouy]{5}|q[^ul]|[jvz][^aeiouysz]|[^aeiouybdnr]j|[^aeiouynt][xz]|x[^aeiouyctph]"
    r"|[^aeiouycns]q|[bcdfgkp]v|[cfjpq]w|uu|ii|yy"
)
# Enough to judge by, and a bound on the time that a long value takes.
_SAMPLE = 120
_ODD_SYMBOLS = set("!#$%^&*+?|~@")
_CHANGE = re.compile(r"(?=[a-z][A-Z]|[A-Z]{2}[a-z]|[A-Za-z]\d|\d[A-Za-z]|[^ ][!#$%^&*+?|~@][^ ])")
_NAME = r"(?:[A-Z][A-Z_\d]*|[a-z_][a-z_\d]*|[a-z]{2,}(?:[A-Z][a-z]+)+)"
_REFERENCE = re.compile(
    rf"\$(?:{_NAME}|\{{[\w.]+(?::?[-?=][^}}]*)?\}}\S*|\([\w./-]+\)?|env:\w+|\{{?\{{[\w. ]*\}}*)"
    rf"|%{_NAME}%|%\(\w+\)s|#?\{{\{{?[\w. ]*\}}*|<[\w .'/-]*>?|\[[\w ]*\]?|(.)\1*"
)
_STAND_IN = re.compile(
    r"(?:%[sdvq]|\.\.|…|your|insert|replace|enter[_ -]|~/|\./|\$[({]|\{\{|<[%?]|\w+://).*"
    r"|.*(?:\.\.\.|…|xxx|\*\*\*|[_ -]here|example|placeholder|change[_-]?(?:me|this)).*"
    r"|(?:(?:my|the|new|old|some|user|db|test|fake|dummy|sample)[_ -]?)*"
    r"(?:pass(?:word|wd|phrase)?|pwd?|secret(?:[_-]key(?:_base)?)?|token|(?:api)?[_ -]?key|value)"
    r"|none|null|nil|true|false|undefined|string\??|boolean|required|optional|redacted|hidden"
    r"|(?:argon2\w*|[bs]crypt|pbkdf2|scram|hmac|sha|md|base|utf|oauth|aes|rsa|[ehr]s|ed|x)[\d-]*"
    r"(?:-?(?:sha-?\d+|gcm|cbc|url))?",
    re.IGNORECASE,
)
# A call, a subscript, a member, a path or a name of several words.
_CODE = re.compile(
    r"[*&!@(]*[A-Za-z_][\w.:>?!-]*[(\[<{].*|[*&@]?[A-Za-z_]\w*(?:(?:\??\.|->|::)[A-Za-z_]\w*)+[!?]?"
    r"|[*&@]?[A-Za-z]*\d{0,3}(?:_+[A-Za-z]+\d{0,3})+|[=:].*|[a-z._~-]*(?:/[\w.@*{}$-]+)+/?"
)
_TYPE_NAME = re.compile(r"[A-Z][A-Za-z]{1,8}\d{1,5}(?:[A-Z][a-z]{2,})+")
_DIGEST = re.compile(r"[0-9a-f]+|[0-9A-F]+|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_NUMBERS = re.compile(r"(?:0x[0-9a-fA-F]{1,16}|v?[\d\W_TZ]+[a-z]{0,2})")
# A mark of ours, an address in memory, or a regular expression.
_SHOWN = re.compile(r"\[REDACTED|0x000|0x7f|A-Za-z|a-zA-Z|0-9\]|\\d[+*{]|\(\?:[(\[\\]")
# Security advisories' ids, which are public and stand next to words like "token".
_ADVISORY = re.compile(r"\W?(?:GHSA(?:-[a-z\d]{4}){3}|(?:CVE|RUSTSEC|PYSEC|GO)-\d{4}-\d+)", re.I)
_CHOSEN = re.compile(r"[\w@$!#%^&*?+=.-]+")


class Secret(NamedTuple):
    """`text[start:end]` is the secret; what gives it away begins at `context`."""

    start: int
    end: int
    kind: str
    context: int


def is_word(piece: str) -> bool:
    return len(piece) > 2 and piece.isalpha() and not _UNSPEAKABLE.search(piece.lower())


def wordiness(value: str) -> float:
    """The share of its letters and digits that are in words. Names have over half."""
    pieces = _PIECE.findall(value[:_SAMPLE])
    return sum(map(len, filter(is_word, pieces))) / max(1, sum(map(len, pieces)))


def looks_generated(value: str, shortest: int = 8) -> bool:
    if len(value) < shortest or not value.isascii() or value.count(" ") * 8 > len(value):
        return False
    if _NUMBERS.fullmatch(value) or _TYPE_NAME.fullmatch(value) or _SHOWN.search(value):
        return False
    if _ADVISORY.match(value):
        return False
    if is_digest(value):
        return len(set(value)) > 4
    sample = value[:_SAMPLE]
    # Names change case or turn to digits once a word; random characters do so all the time.
    changes = len(_CHANGE.findall(sample))
    if not changes:
        return value.isalpha() and len(value) >= 16 and not wordiness(value) and len(set(value)) > 8
    is_mixed = changes * 8 >= len(sample) or changes >= 6
    symbols = len(set(sample) & _ODD_SYMBOLS)
    return (
        is_mixed and changes > 1 and wordiness(value) < min(0.75, 0.35 + (changes + symbols) / 20)
    )


def looks_chosen(value: str, *, surely: bool = False) -> bool:
    """Like a password that a person made up. `surely` leaves out what may be a name or a word."""
    if len(value) < (8 if surely else 6) or not _CHOSEN.fullmatch(value) or not value.isascii():
        return False
    if is_code(value) or _NUMBERS.fullmatch(value) or _TYPE_NAME.fullmatch(value):
        return False
    has_digit, has_letter = any(map(str.isdigit, value)), any(map(str.isalpha, value))
    has_symbol = bool(re.search(r"[@$!#%^&*?+]", value[1:] if has_digit else value[1:-1]))
    if not surely:
        return has_letter and (has_digit or has_symbol)
    is_mixed = not value.islower() and not value.isupper()
    ends_in_number = re.fullmatch(r"[A-Z][A-Za-z\d]{4,}\d\d", value)
    return has_digit and has_letter and is_mixed and bool(has_symbol or ends_in_number)


def is_digest(value: str) -> bool:
    """Hashes and UUIDs look generated, and most of them are no secret."""
    return bool(_DIGEST.fullmatch(value))


def is_code(value: str) -> bool:
    """A generated value may have the form of a call or a path, but does not read like one."""
    if not _CODE.fullmatch(value):
        return False
    if looks_generated(value):
        return wordiness(value) > 0.6
    return len(value) < 14 or value.islower() or wordiness(value) > 0.4


def is_placeholder(value: str) -> bool:
    if "[REDACTED" in value:
        return True
    is_alike = _REFERENCE.fullmatch(value) or _STAND_IN.fullmatch(value)
    return bool(is_alike) and (wordiness(value) > 0.5 or not looks_generated(value, 12))


_GIVEN = r"[\w-]*+[^\w ]{0,4} ?[:=>]"
# Every name that `meaning_of` knows has one of these in it. What must follow rules out the common
# words that have them too, before any time is spent on them.
CUES = {
    cue: re.compile(follows)
    for cue, follows in {
        "pass": r"(?!(?:e[ds]|ing|ive| [a-z]+ )(?![\w-]))",
        "secret": "",
        "token": r"(?!i[sz])",
        "key": r"(?!word|board)",
        "auth": r"(?!or(?!iz)|entic|or[\w-]*+ )",
        "cred": r"(?!i)",
        "pw": r"d?(?![a-z])",
        "bearer": " ",
        "appid": "=",
        "_pat": r"\W{0,2}[:=]",
        "sig": r"(?:nature)?=",
        **dict.fromkeys(("psk", "salt", "seed", "pepper", "mnemonic"), _GIVEN),
    }.items()
}
FOREIGN_PASSWORD = re.compile("[Пп]ароль|密码|密碼|口令|パスワード|비밀번호|[Cc]ontraseña")


class Strength(IntEnum):
    # Often holds something else, so the value must look generated: `key`, `auth`, `token_cache`.
    DOUBTFUL = 1
    # The value must look like no ordinary word: `token`, `render_pass`.
    LIKELY = 2
    # Even a word is taken, where the syntax is that of a setting: `DB_PASSWORD`.
    SURE = 3


class Meaning(NamedTuple):
    kind: str
    strength: Strength


_SEGMENT = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_KEY_USES = (
    "api|access|account|private|priv|encryption|encrypt|signing|auth|master|app|license|client"
    "|shared|preshared|subscription|deploy|admin|service|session|consumer|fernet|hmac|jwt|unseal"
)
# A password may be among what follows these, though they are not its name.
LOGGING_IN = ("login ", "login(", "connect(", "connection(", "pdo(", "add_user ")
KEY_IN_PROSE = re.compile(rf"(?:{_KEY_USES}) $")
# Matched against the end of a name's words, joined by `_`.
_ENDINGS = (
    (
        r"pass_?(?:word|wd|phrase|wort|code)s?|(?:require|store|key)pass|pass(?:in|out)|mnemonic",
        "password",
        3,
    ),
    (r"(?:db|user|admin|root|smtp|mail|ftp|proxy|sql|redis|pg|ssh)_?(?:pass|pwd?)", "password", 3),
    (r"(?<![a-z])(?:pass|pwd?|psk)", "password", 2),
    (r"secret(?:_?key)?", "secret", 3),
    (rf"(?:{_KEY_USES})_?keys?", "api_key", 3),
    (r"token|bearer|authorization", "token", 2),
    (r"(?<![a-z])(?:creds?|credentials?|secrets|pepper)", "secret", 2),
    (r"(?<![a-z])(?:salt|seed|sig|signature)", "secret", 1),
    (r"(?<![a-z])(?:auth|tokens|appid|pat)", "token", 1),
    (r"(?<![a-z])keys?|[a-z]{3}key", "api_key", 1),
)
_MEANINGS = [
    (re.compile(f"(?:{ending})$"), Meaning(kind, Strength(strength)))
    for ending, kind, strength in _ENDINGS
]
# These leave the meaning of what comes before them as it is.
_VARIANTS = re.compile(
    r"\d+|v|prod(?:uction)?|stag(?:e|ing)|dev|test|local|live|qa|old|new|base|b|value|val|data|str"
    r"|string|hex|raw|plain|text|primary|secondary|confirm(?:ation)?|stdin"
)
# These make it something about a secret, or nothing to do with one.
_ABOUT = re.compile(
    r"ids?|uuid|sid|names?|file|path|dir|url|uri|ref|arn|type|hash|digest|sha|fingerprint|checksum"
    r"|count|length|usage|version|commit|etag|nonce|cursor|integrity|ts|py|go|js|md|rs"
    r"|h|rsa|ed|address|doc|document|sheet|folder|video|image|branch"
)
_NOT_SECRET = re.compile(
    r"(?:public|pub|publishable|site|host|cache|foreign|sort|partition|object|idempotency|row|gpg"
    r"|lookup|shard|dedupe?|pgp)"
    r"_?keys?|(?:page|next|continuation|sync|cancellation)_token|existing_secret|pull_secret"
)


def has_cue(text: str) -> bool:
    return any(map(text.lower().__contains__, CUES))


@lru_cache(maxsize=4096)
def meaning_of(name: str) -> Meaning | None:
    words = [word.lower() for word in _SEGMENT.findall(name)]
    if _NOT_SECRET.search("_".join(words)) or (words and _ABOUT.fullmatch(words[-1])):
        return None
    is_last = True
    while words:
        joined = "_".join(words)
        if found := next((one for ending, one in _MEANINGS if ending.search(joined)), None):
            if is_last:
                return found
            # As in `PASSWORD_FOR_BILLING`, but also in `password_policy`.
            is_sure = found.strength == Strength.SURE
            return found._replace(strength=Strength.LIKELY if is_sure else Strength.DOUBTFUL)
        is_last = bool(_VARIANTS.fullmatch(words.pop())) and is_last
    return None


def names_something_else(name: str) -> bool:
    """Whether a generated value is to be expected under it: `request_id`, `sha`, `public_key`."""
    words = [word.lower() for word in _SEGMENT.findall(name) if not word.isdigit()]
    return bool((words and _ABOUT.fullmatch(words[-1])) or _NOT_SECRET.search("_".join(words)))
