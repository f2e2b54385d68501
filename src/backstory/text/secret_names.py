"""What the name of a variable, field or option says of the value that it is given."""

import re
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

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
    r"(?:public|pub|publishable|site|host|cache|foreign|sort|partition|object|idempotency|row|gpg)"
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
