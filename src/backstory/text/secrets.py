"""Finding credentials in text, and replacing them.

Every write passes through here, so each search is guarded by a substring test that ordinary text
fails. Repeats are bounded or possessive, which keeps the time linear in the text's length.
"""

import re
import string
from collections.abc import Iterator
from typing import NamedTuple

_MARK = "[REDACTED:"
_ROUNDS = 8

# Credentials that their shape gives away. No pattern may match fewer than `_RUN` characters.
_TOKENS = {
    "github_token": r"gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{22,}",
    "gitlab_token": r"gl(?:pat|dt|rt|ptt|cbt)-[\w-]{20,}(?:\.\w{2}\.\w{9})?",
    "anthropic_key": r"sk-ant-[\w-]{20,}",
    "openai_key": r"sk-(?:(?:proj|svcacct|admin|or-v1)-[\w-]{20,}|[A-Za-z0-9]{20,})",
    "stripe_key": r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}",
    "aws_access_key": r"A(?:KIA|SIA|BIA|CCA)[A-Z0-9]{16}(?![A-Za-z0-9])",
    "google_key": r"AIza[\w-]{30,}|GOCSPX-[\w-]{20,}|ya29\.[\w-]{20}[\w.-]*[\w-]",
    "slack_token": r"x(?:ox[abeprs]|app)-\d[\w-]{14,}",
    "huggingface_token": r"hf_[A-Za-z0-9]{30,}",
    "npm_token": r"npm_[A-Za-z0-9]{30,}",
    "pypi_token": r"pypi-Ag[\w-]{30,}",
    "sendgrid_key": r"SG\.[\w-]{16,32}\.[\w-]{30,}",
    "docker_token": r"dckr_[op]at_[\w-]{20,}",
    "digitalocean_token": r"do[opr]_v1_[a-f0-9]{40,}",
    "shopify_token": r"shp(?:at|ca|pa|ss)_[a-fA-F0-9]{32,}",
    "vault_token": r"hv[sb]\.[\w-]{24,}",
    "age_key": r"AGE-SECRET-KEY-1[A-Z0-9]{50,}",
    "api_key": r"(?:gsk_|xai-|pplx-|r8_|lin_api_|ntn_|sbp_|glsa_)[A-Za-z0-9]{32}\w*",
    "jwt": r"(?<![_-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*(?:\.[\w-]{16,})*",
}
# A token starts a word, or follows an escape such as the `\n` of a JSON string or `%3D`.
_TOKEN = re.compile(
    r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%3D))(?:"
    + "|".join(f"(?P<{kind}>{shape})" for kind, shape in _TOKENS.items())
    + ")",
    re.ASCII,
)
_RUN = b"x" * 20
_TOKEN_BYTES = (string.ascii_letters + string.digits + "_.-").encode()
_RUN_MASK = bytes(ord("x" if byte in _TOKEN_BYTES else " ") for byte in range(256))

# Between two lines of a key there may be line numbers, diff marks, quotes or escaped line ends.
_KEY_LINE_GAP = r"(?:\\[nr]|(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]{0,80}+|[^A-Za-z])"
_PRIVATE_KEY = re.compile(
    r"-----BEGIN[A-Z0-9 ]{0,30} PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?=(?:(?!-----).){0,400}?[A-Za-z0-9+/]{16})"
    r"(?:(?!-----).){0,14000}+-----END[A-Z0-9 ]{0,50}-----"
    rf"|(?:(?>{_KEY_LINE_GAP}){{0,40}}?[A-Za-z0-9+/=]{{16,}}+)++)",
    re.DOTALL,
)
_URL_PASSWORD = re.compile(r"://[^\s:/\[\"'<>]{0,128}+:(?P<value>[^\s/\"'<>]{1,256})@(?=[\w\[$])")
_WEBHOOK = re.compile(
    r"://(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/(?P<value>[\w/-]{24,})"
)

_VALUE = (
    r"(?:\\?(?P<quote>[\"'`])(?P<quoted>(?:(?!\\?(?P=quote))[^\n])++)\\?(?P=quote)"
    r"|[\"']?(?P<bare>[^\s\"'`,;&\\]++))"
)
_ASSIGNED = re.compile(
    rf"(?:\\?[\"']\]?)?(?P<sign>[ \t]{{0,20}}(?::=|=>|=|:)[ \t]{{0,20}}){_VALUE}"
)
_ARGUMENT = re.compile(rf"(?P<sign> ){_VALUE}")
_HEADER = re.compile(
    r"(?:\\?[\"'])?(?:[:=] ?\\?[\"']?(?:basic|token))? (?P<value>[\w.~+/-]{12,}+=*)", re.I | re.A
)
_LOGIN_OPTION = re.compile(
    r"(?:curl\b[^\n]{0,200}? (?:-u ?|--user[ =])[\"']?[^\s:\"']{1,64}:"
    r"|mysql(?:dump|admin)? [^\n|;&]{0,200}?(?<= )-p[\"']?)(?P<value>[^\s\"'`]{4,256}+)"
)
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


def redact(text: str) -> tuple[str, list[str]]:
    """The text with each secret replaced by `[REDACTED:kind]`, and the kind of each one."""
    kinds: list[str] = []
    # A mark ends a word, which can bring to light a secret that was glued to the one it replaced.
    for _ in range(_ROUNDS):
        if not (secrets := find_secrets(text)):
            break
        pieces, position = [], 0
        for secret in secrets:
            pieces += [text[position : secret.start], f"{_MARK}{secret.kind}]"]
            position = secret.end
        text = "".join(pieces) + text[position:]
        kinds += [secret.kind for secret in secrets]
    return text, kinds


def find_secrets(text: str) -> list[Secret]:
    """In order and not overlapping. A secret known by its shape is named for that."""
    # One byte a character, so that positions in the copies are positions in the text.
    plain = text.encode("ascii", "replace")
    lower = plain.lower().decode()
    found = [*_tokens(text, plain), *_in_known_places(text, lower), *_named(text, lower)]
    merged: list[Secret] = []
    for secret in sorted(found, key=lambda secret: secret.start):
        if merged and secret.start < (last := merged[-1]).end:
            merged[-1] = last._replace(
                end=max(last.end, secret.end), context=min(last.context, secret.context)
            )
        else:
            merged.append(secret)
    return merged


def _tokens(text: str, plain: bytes) -> Iterator[Secret]:
    mask = plain.translate(_RUN_MASK) + b" "
    end = 0
    while (start := mask.find(_RUN, end)) >= 0:
        end = mask.find(b" ", start)
        for found in _TOKEN.finditer(text, start, end):
            yield Secret(*found.span(), str(found.lastgroup), found.start())


def _in_known_places(text: str, lower: str) -> Iterator[Secret]:
    if " PRIVATE KEY" in text:
        for found in _PRIVATE_KEY.finditer(text):
            yield Secret(*found.span(), "private_key", found.start())
    if "://" in text:
        yield from _values(_URL_PASSWORD, text, "password")
        yield from _values(_WEBHOOK, text, "webhook")
    if ("curl" in text and "-u" in text) or "mysql" in text:
        yield from _values(_LOGIN_OPTION, text, "password")
    for cue in ("bearer", "authorization"):
        end = 0
        while (start := lower.find(cue, end)) >= 0:
            end = start + len(cue)
            header = _HEADER.match(text, end)
            if header and _looks_generated(header["value"]):
                end = header.end()
                yield Secret(*header.span("value"), "token", start)


def _values(pattern: re.Pattern[str], text: str, kind: str) -> Iterator[Secret]:
    for found in pattern.finditer(text):
        if not _stands_in(found["value"]):
            yield Secret(*found.span("value"), kind, found.start())


def _named(text: str, lower: str) -> Iterator[Secret]:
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
    if not is_secret or _stands_in(value):
        return None
    return Secret(value_start, value_start + len(value), kind, context)


def _is_quoted_secret(value: str, kind: str) -> bool:
    if kind == "password":
        # A label or a prompt, or the gap between two strings, as in `"password: " + name + "."`.
        is_wording = " " in value and ("pass" in value.lower() or not value[0].isalnum())
        return len(value) >= 4 and not is_wording
    # A parser's tokens are words too, and so are the names of variables that hold keys.
    is_phrase = kind != "token" and len(value) >= 12 and " " not in value and not value.isupper()
    return is_phrase or _looks_generated(value)


def _is_setting(value: str, kind: str) -> bool:
    is_long_enough = len(value) >= 4 if kind == "password" else len(value) >= 8
    return is_long_enough and not _EXPRESSION.match(value)


def _is_bare(value: str, kind: str, is_field: bool) -> bool:
    if kind != "password":
        return len(value) >= 12 and _looks_generated(value)
    is_word = not is_field and re.fullmatch(r"[A-Za-z/-]+[?!*]?", value)
    return len(value) >= 6 and not is_word and not _CODE.fullmatch(value)


def _looks_generated(value: str) -> bool:
    if len(value) < 8 or " " in value or not value.isascii() or _TYPE_NAME.fullmatch(value):
        return False
    if _CODE.fullmatch(value):
        return len(re.findall(r"\d+", value)) >= 4 and not re.search(r"[(\[<]", value)
    has_digit = any(map(str.isdigit, value))
    # Names in camel case change case once a word; random letters do so all the time.
    changes = len(re.findall(r"[a-z][A-Z]|[A-Z]{2}(?=[a-z])", value))
    return (has_digit and any(map(str.isalpha, value))) or changes * 4 >= max(len(value), 16)


def _stands_in(value: str) -> bool:
    return "[REDACTED" in value or bool(_PLACEHOLDER.fullmatch(value))
