"""Secrets known only by the name they are given, told from the prose and code that look alike."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_VALUE = (
    r"(?:\\?(?P<quote>[\"'`])(?P<quoted>(?:(?!\\?(?P=quote))[^\n])++)\\?(?P=quote)"
    r"|[\"']?(?P<bare>[^\s\"'`,;&\\]++))"
)
_ASSIGNED = re.compile(
    rf"(?:\\?[\"']\]?)?(?P<sign>[ \t]{{0,20}}(?::=|=>|=|:)[ \t]{{0,20}}){_VALUE}"
)
_ARGUMENT = re.compile(rf"(?P<sign> ){_VALUE}")
# How the name of a variable, field or option ends, and the kind of secret it then holds.
_NAME_ENDINGS = {
    "pass": (re.compile(r"pass(?:word|wd|phrase)|(?<=_)pass"), "password"),
    "pwd": (re.compile(r"(?<=[_;])pwd"), "password"),
    "secret": (re.compile(r"secret(?:[_-]?key(?:_base)?)?"), "secret"),
    "token": (re.compile(r"token"), "token"),
    "key": (
        re.compile(
            "key(?:"
            + "|".join(
                f"(?<={word}key)|(?<={word}[_ -]key)"
                for word in ("api", "access", "account", "private", "encryption", "signing", "auth")
            )
            + ")"
        ),
        "api_key",
    ),
}
_PLACEHOLDER = re.compile(
    r"(?:\$(?:[({]|[A-Z_]+\d?$|[a-z_]+$)|%[(s]|%\w+%$|[<{\[(]|\.\.|…|your|~/|\./|\w+://).*|(.)\1*"
    r"|(?:(?:my|the|new|old|some|user|db)[_-]?)?"
    r"(?:pass(?:word|wd|phrase)?|pwd|secret(?:_key_base)?|token|(?:api)?[_-]?key|value)"
    r"|none|null|nil|true|false|undefined|string\??|boolean|required|optional|redacted|hidden|example",
    re.IGNORECASE,
)
# A call, a subscript, a member, a path or a name of several words.
_CODE = re.compile(
    r"[*&!@]?[A-Za-z_][\w.:>-]*[(\[<].*|[*&]?[A-Za-z_]\w*(?:(?:\.|->|::)[A-Za-z_]\w*)+"
    r"|[A-Za-z]*\d{0,3}(?:_+[A-Za-z]+\d{0,3})+|[=:].*|(?:/[a-z._-]+)+"
)
_EXPRESSION = re.compile(r"[\w.]+[(\[]|[=/]|(?:self|args|config|settings|process|os)\.")
_TYPE_NAME = re.compile(r"[A-Z][A-Za-z]{1,8}\d{1,5}(?:[A-Z][a-z]{2,})+")
_NAME_BEFORE = re.compile(r"[\w-]*")
_LONGEST_NAME = 60
# A harmless value may hold another assignment, but searching long ones again would be quadratic.
_SEARCHED_AGAIN = 200
_CLOSING_PUNCTUATION = ".)]}>:"


class Secret(NamedTuple):
    """`text[start:end]` is the secret; what gives it away begins at `context`."""

    start: int
    end: int
    kind: str
    context: int


def assigned_secrets(text: str, lower: str) -> Iterator[Secret]:
    """`lower` is the text in lower case, character for character."""
    for cue, (ending, kind) in _NAME_ENDINGS.items():
        end = 0
        while (start := lower.find(cue, end)) >= 0:
            end = start + len(cue)
            name = ending.match(lower, start)
            given = name and (
                _ASSIGNED.match(text, name.end()) or _ARGUMENT.match(text, name.end())
            )
            if not given:
                continue
            if secret := _secret_given(text, start, given, kind):
                end = secret.end
                yield secret
            elif given.end() - end > _SEARCHED_AGAIN:
                end = given.end()


def _secret_given(text: str, start: int, found: re.Match[str], kind: str) -> Secret | None:
    """The value that was found, if it is a secret. The telling part of its name is at `start`."""
    end = found.start()
    before = _NAME_BEFORE.match(text[max(0, start - _LONGEST_NAME) : start][::-1])
    name = (before[0][::-1] if before else "") + text[start:end]
    if found["sign"] == " " and not name.startswith("--"):
        return None
    context, sign = end - len(name), found["sign"]
    ends_line = text[found.end() : found.end() + 1] in "\r\n"
    # In a shell or config file a bare word is a value; elsewhere it is likely to be code or prose.
    is_setting = (name.isupper() or name.startswith("--")) and (
        sign == "=" or (sign == ": " and ends_line)
    )
    if found["quoted"]:
        value, value_start = found["quoted"], found.start("quoted")
        is_secret = _is_quoted_secret(value, kind)
    else:
        value, value_start = found["bare"].rstrip(_CLOSING_PUNCTUATION), found.start("bare")
        # As in a connection string, or nested in YAML; not a keyword argument.
        is_field = (sign == "=" and not text.startswith((",", ")"), value_start + len(value))) or (
            sign == ": " and ends_line and text.endswith("  ", 0, context) and value.islower()
        )
        is_secret = _is_setting(value, kind) if is_setting else _is_bare(value, kind, is_field)
    if not is_secret or is_placeholder(value):
        return None
    return Secret(value_start, value_start + len(value), kind, context)


def _is_quoted_secret(value: str, kind: str) -> bool:
    if kind == "password":
        # A label or a prompt, or the gap between two strings, as in `"password: " + name + "."`.
        is_wording = " " in value and ("pass" in value.lower() or not value[0].isalnum())
        return len(value) >= 4 and not is_wording
    # A parser's tokens are words too, and so are the names of variables that hold keys.
    is_phrase = kind != "token" and len(value) >= 12 and " " not in value and not value.isupper()
    return is_phrase or looks_generated(value)


def _is_setting(value: str, kind: str) -> bool:
    is_long_enough = len(value) >= 4 if kind == "password" else len(value) >= 8
    return is_long_enough and not _EXPRESSION.match(value)


def _is_bare(value: str, kind: str, is_field: bool) -> bool:
    if kind != "password":
        return len(value) >= 12 and looks_generated(value)
    is_word = not is_field and re.fullmatch(r"[A-Za-z/-]+[?!*]?", value)
    return len(value) >= 6 and not is_word and not _CODE.fullmatch(value)


def looks_generated(value: str) -> bool:
    if len(value) < 8 or " " in value or not value.isascii() or _TYPE_NAME.fullmatch(value):
        return False
    if _CODE.fullmatch(value):
        return len(re.findall(r"\d+", value)) >= 4 and not re.search(r"[(\[<]", value)
    has_digit = any(map(str.isdigit, value))
    # Names in camel case change case once a word; random letters do so all the time.
    changes = len(re.findall(r"[a-z][A-Z]|[A-Z]{2}(?=[a-z])", value))
    return (has_digit and any(map(str.isalpha, value))) or changes * 4 >= max(len(value), 16)


def is_placeholder(value: str) -> bool:
    return "[REDACTED" in value or bool(_PLACEHOLDER.fullmatch(value))
