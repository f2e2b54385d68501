"""Finding credentials by their shape or their place, and replacing them.

Every write passes through here, so each search is guarded by a substring test that ordinary text
fails. Repeats are bounded or possessive, which keeps the time linear in the text's length.
"""

import re
import string
from collections.abc import Callable, Iterator
from functools import lru_cache

from backstory.text.secret_settings import named_secrets, value_at
from backstory.text.secret_values import (
    Secret,
    is_code,
    is_digest,
    is_placeholder,
    looks_chosen,
    looks_generated,
    names_something_else,
    wordiness,
)

_MARK = "[REDACTED:"
_ROUNDS = 8
_SEPARATOR = re.compile(r"[^\w./-]", re.ASCII)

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
    "backstory_token": r"bkst_[\w-]{43}",
    "npm_token": r"npm_[A-Za-z0-9]{30,}",
    "pypi_token": r"pypi-Ag[\w-]{30,}",
    "sendgrid_key": r"SG\.[\w-]{16,32}\.[\w-]{30,}",
    "docker_token": r"dckr_[op]at_[\w-]{20,}",
    "digitalocean_token": r"do[opr]_v1_[a-f0-9]{40,}",
    "shopify_token": r"shp(?:at|ca|pa|ss)_[a-fA-F0-9]{32,}",
    "vault_token": r"hv[sb]\.[\w-]{24,}",
    "age_key": r"AGE-SECRET-KEY-1[A-Z0-9]{50,}",
    "api_key": r"(?:gsk_|xai-|pplx-|r8_|lin_api_|ntn_|sbp_|glsa_)[A-Za-z0-9]{32}\w*",
    "telegram_token": r"(?<=\d:)AA[\w-]{33}(?![\w-])",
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
_TOKEN_MASK, _RANDOM_MASK = (
    bytes(ord("x" if chr(byte) in string.ascii_letters + more else " ") for byte in range(256))
    for more in ("0123456789_.-", "0123456789_+/-")
)

# Between two lines of a key there may be line numbers, diff marks, quotes or escaped line ends.
_KEY_LINE_GAP = r"(?:\\[nr]|(?:Proc-Type|DEK-Info|Version|Comment):[^\n\\]{0,80}+|[^A-Za-z])"
_PRIVATE_KEY = re.compile(
    r"-----BEGIN[A-Z0-9 ]{0,30} PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?=(?:(?!-----).){0,400}?[A-Za-z0-9+/]{16})"
    r"(?:(?!-----).){0,14000}+-----END[A-Z0-9 ]{0,50}-----"
    rf"|(?:(?>{_KEY_LINE_GAP}){{0,40}}?[A-Za-z0-9+/=]{{16,}}+)++)",
    re.DOTALL,
)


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
    found = [
        Secret(*token.span(), str(token.lastgroup), token.start())
        for start, end in _runs(plain, _TOKEN_MASK)
        for token in _TOKEN.finditer(text, start, end)
    ]
    if " PRIVATE KEY" in text:
        found += (
            Secret(*key.span(), "private_key", key.start()) for key in _PRIVATE_KEY.finditer(text)
        )
    # Whatever else gives a secret away has one of these in it.
    if " " in text or _SEPARATOR.search(text):
        found += [*named_secrets(text, lower), *_placed_secrets(text, lower)]
    for start, end in _runs(plain, _RANDOM_MASK):
        if secret := _random_secret(text, start, end):
            found.append(secret)
    if len(found) < 2:
        return found
    merged: list[Secret] = []
    for secret in sorted(found, key=lambda secret: secret.start):
        if merged and secret.start < (last := merged[-1]).end:
            merged[-1] = last._replace(
                end=max(last.end, secret.end), context=min(last.context, secret.context)
            )
        else:
            merged.append(secret)
    return merged


def _runs(plain: bytes, table: bytes) -> list[tuple[int, int]]:
    """Where there are long runs of the table's characters."""
    mask, runs, end = plain.translate(table), [], 0
    while (start := mask.find(_RUN, end)) >= 0:
        if (end := mask.find(b" ", start)) < 0:
            end = len(mask)
        runs.append((start, end))
    return runs


_USER = re.compile(r"://(?P<user>[\w.~%+@$-]{0,128}+)(?::(?P<rest>(?:(?!://)[^\s\"'`]){1,512}+))?")
_HOST = re.compile(r"@(?P<host>[\w.-]+|\[[\w:]+\]|[${<][\w{}<>.-]+)?(?P<port>:\d+)?(?![^/?,;:\\)])")
_PORT = re.compile(r"\d{1,5}(?:[/?#]|$)")
_BARE_LOGIN = re.compile(r"(?<![^\s\"'=(])[\w.-]{1,64}[:/](?P<value>[^\s\"']{6,128})$")
_BARE_HOST = re.compile(r"@(?:tcp\(|unix\(|(?://)?[a-z][\w.-]*:\d)")
_WEBHOOK = re.compile(
    r"://(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks"
    r"|[\w.-]{1,80}\.webhook\.office\.com/\w+|[\w.-]{1,40}\.(?:infura\.io|alchemy\.com)/v\d)"
    r"/(?P<value>[\w/@-]{20,})"
)

_OPTION = re.compile(r"-(?<= -)(?:[upPaw]|-(?:proxy-)?user)(?P<gap>[ =]?)(?=[^\s-]|-\S{16})")
# Programs, and the short option that takes their password.
_PROGRAMS = {
    "-u": re.compile(r"\bcurl\b"),
    "-p": re.compile(r"\b(?:sshpass|mongo\w*|login)\s"),
    "-a": re.compile(r"\b(?:redis|valkey)-cli\s"),
    "-P": re.compile(r"\b(?:sqlcmd|bcp|mosquitto_\w+|zip|unzip)\s"),
    "-w": re.compile(r"\bldap\w+\s"),
}
_MYSQL = re.compile(r"\b(?:mysql|mariadb)[a-z-]*\s")
_COMMAND_START = re.compile(r"(?s).*(?:(?<!\\)(?<!\\\r)\n|[|;]\s|&&)")
_LONGEST_COMMAND = 600

_SQL_PASSWORD = re.compile(
    r"\b(?:(?:create|alter) (?:user|role|login) [^;]{1,120}?password |set password[^;=]{1,80}= ?)"
    r"(?:password\()?(?=')",
    re.IGNORECASE,
)
# Each has a word that the text must hold. Any value in the place is taken.
_LAYOUTS = (
    ("identified ", re.compile(r"(?i)identified(?: with \w+)? (?:by|as) (?=['\"]|\S+;)")),
    ("password", _SQL_PASSWORD),
    ("- value: ", re.compile(r"- value: (?=.+\n +name: \w*(?:PASSWORD|SECRET|TOKEN|_KEY)\b)")),
    ("passwd -", re.compile(r"htpasswd(?: -\w+)* -\w*b\w*(?: -\w+)*(?: \S+){1,2} (?=\S+$)", re.M)),
    ("chpasswd", re.compile(r"echo [\"']?[\w-]+:(?=\S+ ?\| ?(?:sudo )?chpasswd)")),
    ("echo ", re.compile(r"echo (?=\S+ ?\| ?(?:sudo -S|[^\n|]{1,99} --(?:with-token|pass)))")),
    ("ssh-keygen", re.compile(r"ssh-keygen [^\n]{0,200}?-N ")),
    (":5432:", re.compile(r":5432:[\w*-]+:[\w*-]+:")),
)
_LOGIN_PAIR = re.compile(
    r"(?:[Aa]uth|[Ll]ogin|[Cc]redentials?)\w{0,20} ?[=:]? ?[(\[]"
    r"\s*[\"'][^\"'\n]{1,80}[\"'], ?(?=[\"'])"
)
_COOKIES = re.compile(r"(?i)cookie[\"']?[: ] ?[\"']?(?P<all>[\w.-]+=[^\n\"']{1,4000})")
_COOKIE = re.compile(r"(?P<name>[\w.-]+)=(?P<value>[^\s;]+)")
_SECRET_DATA = re.compile(r"^( *)(?:data|stringData):\r?\n(?P<all>(?:\1 +[^\n]*\n?){1,200})", re.M)
_DATUM = re.compile(r"^ +[\w.-]+: +", re.M)

_LONGEST_KEY = 130
_LONGEST_LABEL = 44
_CASE_CHANGE = re.compile(r"[A-Z](?:(?<=[a-z\d].)[A-Z\d]*[a-z]|\d[a-z])")
_LABEL = re.compile(
    r"(?:(?<![\w-])(?P<name>[\w-]++)|(?<![\w-]))(?P<sign>(?:[\s\"'`=:,>(\[{\\]|\bis\b){1,6}b?[\"']?|^)$"
)
_PREFIX = re.compile(r"^(?:[a-z]{2,10}[_-])+")
# Digests, public keys and the parts of URLs.
_NO_KEY = re.compile(r"sha\d+-|AAAA|/|[^/]*(?:/[^/]*){5}")
_WORD_END = re.compile(r"=*+(?![^\s\"'`,;)\]}<\\.]|\.\w)")
_ENCODED_LINE = re.compile(r"[\w+/]{40}\r?\n *$")


def _placed_secrets(text: str, lower: str) -> Iterator[Secret]:
    """`lower` is the text in lower case, character for character."""
    if "://" in text:
        for found in _WEBHOOK.finditer(text):
            yield Secret(*found.span("value"), "webhook", found.start())
    if "@" in text:
        yield from _in_addresses(text)
    if " -" in text:
        yield from _after_options(text)
    for word, layout in _LAYOUTS:
        if word in lower:
            yield from _values_after(layout, text)
    if "(" in text and ("auth" in lower or "login" in lower or "credential" in lower):
        yield from _values_after(_LOGIN_PAIR, text, _is_no_word)
    if "cookie" in lower:
        yield from _in_cookies(text)
    if "kind: Secret" in text:
        for data in _SECRET_DATA.finditer(text):
            for secret in _values_after(_DATUM, data["all"]):
                at = data.start("all")
                yield Secret(at + secret.start, at + secret.end, "secret", data.start())


def _random_secret(text: str, start: int, end: int) -> Secret | None:
    """A long random word is taken for a key, unless it is said or shaped to be something else."""
    # The `n` of an escaped line end is no part of the word.
    word = start + (text[start - 1 : start] == "\\" and text[start] in "nrt")
    if end - word > _LONGEST_KEY or not _is_random(run := text[word:end]):
        return None
    before = text[max(0, start - _LONGEST_LABEL) : start]
    label = _LABEL.search(before)
    if not label or (label["name"] and names_something_else(label["name"])):
        return None
    is_variable = (label["name"] or "").isupper() and "=" in label["sign"]
    # An object's id is `kind_` and two dozen characters; a key of that form is longer.
    body = _PREFIX.sub("", run)
    if len(body) < (20 if is_variable else 24 if body == run else 32):
        return None
    is_set = is_variable and before.endswith(("=", '="', "='"))
    if not _CASE_CHANGE.search(run) and not (is_set and run.isalnum() and len(run) not in (40, 64)):
        return None
    if not (after := _WORD_END.match(text, end)) or _ENCODED_LINE.search(before):
        return None
    is_in_block = before.endswith("\n") and len(run) in (64, 76)
    return None if is_in_block else Secret(word, after.end(), "secret", word)


# Nearly all long runs are paths and names, which recur.
@lru_cache(maxsize=4096)
def _is_random(run: str) -> bool:
    if not (run.isalnum() or _CASE_CHANGE.search(run)) or _NO_KEY.match(run):
        return False
    body = _PREFIX.sub("", run)
    return looks_generated(body, 20) and wordiness(body) <= 0.5


def _is_no_word(value: str) -> bool:
    return looks_generated(value) or looks_chosen(value)


def _values_after(
    place: re.Pattern[str], text: str, fits: Callable[[str], bool] = bool
) -> Iterator[Secret]:
    for found in place.finditer(text):
        value = value_at(text, found.end())
        if value and len(value.text) >= 4 and fits(value.text) and not is_placeholder(value.text):
            yield Secret(value.start, value.end, "password", found.start())


def _in_addresses(text: str) -> Iterator[Secret]:
    for found in _USER.finditer(text):
        user = found["user"].partition("@")[0]
        if found["rest"] and (length := _password_length(found["rest"])):
            start = found.start("rest")
            yield Secret(start, start + length, "password", found.start())
        is_login = "@" in found[0] and not re.search(r"[.%]", user)
        if is_login and looks_generated(user, 20):
            yield Secret(
                found.start("user"), found.start("user") + len(user), "token", found.start()
            )
    for host in _BARE_HOST.finditer(text):
        login = _BARE_LOGIN.search(text, max(0, host.start() - 200), host.start())
        if login and not login["value"].startswith("//") and "@sha" not in host[0]:
            value = login["value"]
            if _is_no_word(value) and not is_placeholder(value):
                yield Secret(*login.span("value"), "password", login.start())


def _password_length(rest: str) -> int:
    """Given all after `user:`. People leave `/`, `#` and `@` in passwords unescaped."""
    hosts = [host for host in _HOST.finditer(rest) if host.start()]
    likely = (one for one in hosts if one["port"] or "." in one[0] or wordiness(one[0]) > 0.9)
    host = next((one for one in likely if one["host"] and one["host"].islower()), None)
    password = rest[: (host or hosts[-1]).start()] if hosts else ""
    is_path = _PORT.match(password) and not password.isdigit() and not looks_generated(password)
    return 0 if is_path or is_placeholder(password) else len(password)


def _after_options(text: str) -> Iterator[Secret]:
    for found in _OPTION.finditer(text):
        option = "-u" if found[0].startswith("--") else found[0][:2]
        if not (value := value_at(text, found.end())):
            continue
        start, given = value.start, value.text
        if option == "-u" or (option == "-a" and re.match(r"[\w.@-]+:", given)):
            user, _, given = given.partition(":")
            if not given and looks_generated(user, 20) and text.startswith(":", start + len(user)):
                yield Secret(start, start + len(user), "token", found.start())
            start += len(user) + 1
        if (
            len(given) < 4
            or is_placeholder(given)
            or re.fullmatch(r"[\d.]+:[\d:]+(?:/\w+)?", given)
        ):
            continue
        behind = max(0, found.start() - _LONGEST_COMMAND)
        command = _COMMAND_START.match(text, behind, found.start())
        first = command.end() if command else behind
        program = _MYSQL if option == "-p" and not found["gap"] else _PROGRAMS[option]
        is_known = program.search(text, first, found.start()) and not given.isdigit()
        stands_out = looks_generated(given, 12) or looks_chosen(given, surely=True)
        is_plain = given.islower() or given.isupper() or is_digest(given) or is_code(given)
        if (is_known and (found["gap"] or option in "-p-u")) or (stands_out and not is_plain):
            yield Secret(start, value.end, "password", first)


def _in_cookies(text: str) -> Iterator[Secret]:
    for header in _COOKIES.finditer(text):
        for cookie in _COOKIE.finditer(text, *header.span("all")):
            if looks_generated(cookie["value"], 16):
                yield Secret(*cookie.span("value"), "token", header.start())
