"""Finding credentials in text, and replacing them.

Every write passes through here, so each search is guarded by a substring test that ordinary text
fails. Repeats are bounded or possessive, which keeps the time linear in the text's length.
"""

import re
import string

from backstory.text.secret_places import placed_secrets, random_secret
from backstory.text.secret_settings import named_secrets
from backstory.text.secret_values import Secret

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
        found += [*named_secrets(text, lower), *placed_secrets(text, lower)]
    for start, end in _runs(plain, _RANDOM_MASK):
        if secret := random_secret(text, start, end):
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
