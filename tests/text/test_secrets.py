"""Fake credentials are put together here so that no scanner finds one in the source."""

from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backstory import limits
from backstory.sources.cutting import pieces, shorten
from backstory.text.secrets import find_secrets, redact

NOISE = "q7Zr2Lm9Xw4Tb8Kc1Vn6Hd3Jf5Gs0PyAe2Ui"
GITHUB = "gh" + "p_" + NOISE
JWT = ".".join(["ey" + "JhbGciOiJIUzI1NiJ9", "ey" + "JzdWIiOiIxMjM0In0", NOISE])
KEY_LINES = [(NOISE * 2)[turn : turn + 64] for turn in range(6)]
BEGIN, END = (f"-----{word} RSA PRIVATE" + " KEY-----" for word in ("BEGIN", "END"))
KEY = "\n".join([BEGIN, *KEY_LINES, "Qw==", END])

TOKENS = [
    ("github_token", GITHUB),
    ("github_token", "github" + "_pat_" + NOISE + "_" + NOISE),
    ("gitlab_token", "gl" + "pat-" + NOISE[:20]),
    ("anthropic_key", "sk-" + "ant-api03-" + NOISE + "-" + NOISE),
    ("openai_key", "sk-" + "proj-" + NOISE + "_" + NOISE),
    ("openai_key", "sk-" + NOISE),
    ("stripe_key", "sk_" + "live_" + NOISE[:24]),
    ("aws_access_key", "AK" + "IA" + NOISE[:16].upper()),
    ("google_key", "AI" + "za" + NOISE[:35]),
    ("slack_token", "xo" + "xb-1234567890-" + NOISE[:24]),
    ("huggingface_token", "hf" + "_" + NOISE[:34]),
    ("backstory_token", "bkst" + "_" + (NOISE * 2)[:43]),
    ("npm_token", "npm" + "_" + NOISE),
    ("sendgrid_key", "SG" + "." + NOISE[:22] + "." + NOISE),
    ("jwt", JWT),
    ("private_key", KEY),
]
PLACED = [
    ("postgres://app:{}@db.example/shop", "hunter2", "password"),
    ("redis://:{}@cache:6379", "p@ss:w0rd", "password"),
    ("DB_PASSWORD={}", "swordfish", "password"),
    ("export PGPASSWORD='{}'", "two words", "password"),
    ("host=db password={} sslmode=require", "swordfish", "password"),
    ("Server=db;Pwd={};", "Tr0ub4dor", "password"),
    ("db:\n  password: {}\n", "swordfish", "password"),
    ("the password: {}.", "Tr0ub4dor!", "password"),
    ('{{"password": "{}"}}', "swordfish", "password"),
    ('{{\\"password\\": \\"{}\\"}}', "swordfish", "password"),
    ('config["password"] = "{}"', "swordfish", "password"),
    ("login --password {} --verbose", "Tr0ub4dor", "password"),
    ("curl -s -u admin:{} https://ci.example", "swordfish", "password"),
    ("mysql -uroot -p{} shop", "swordfish", "password"),
    ("aws_secret_access_key = {}", NOISE + "/+ab", "api_key"),
    ("SECRET_KEY={}", "plain_old_words", "secret"),
    ('client_secret: "{}"', "correct-horse-battery", "secret"),
    ("apiKey: '{}'", NOISE, "api_key"),
    ("https://api.example/v1?access_token={}&page=2", NOISE, "token"),
    ("Authorization: Bearer {}", NOISE, "token"),
    ("authorization: Basic {}", "YWRtaW46c3dvcmRmaXNo1A==", "token"),
    ("https://hooks.slack.com/" + "services/{}", "T01/B02/" + NOISE, "webhook"),
    ("define( 'AUTH_SALT', '{}' );", "y/jlNd44[tt{p7Fv!8hit*]B/U#]0T W?qLc}oR", "secret"),
    ('props.put("db.password", "{}");', "swordfish", "password"),
    ('gh secret set CI --body "{}"', "9f86d081" * 5, "secret"),
    ("echo {} | gh auth login --with-token", "9f86d081" * 5, "password"),
    ("GH_PAT={}", "9f86d081" * 5, "token"),
    ("alter user app with password '{}';", "swordfish", "password"),
    ("SET PASSWORD FOR 'app'@'%' = '{}';", "swordfish", "password"),
    ("- value: {}\r\n  name: DB_PASSWORD", "swordfish", "password"),
    ('"password":\n  "{}"', "swordfish", "password"),
    ("password: &db {}", "xjqpul6u3l", "password"),
    ("password\t{}", "xjqpul6u3l", "password"),
    ("the password for the staging db is `{}`", "xjqpul6u3l", "password"),
    ("secret = '{}'", "drift lantern cedar kettle", "secret"),
    ("login(a, b)" + "\n" * 4 + 'login("ana", "{}")', "xjqpul6u3l", "password"),
    ("password for staging is {}", "hunter2", "password"),
    ("pw: {}", "correct-horse-battery", "password"),
    ("the key is {}", "9f86d081884c7d65" * 2, "api_key"),
    ("GITHUB_TOKEN={}", GITHUB, "github_token"),
]
HARMLESS = [
    "password: fix prompt",
    "- Fix a token leak (GHSA-7r4h-2h23-6jq9), and GHSA-x7jg-6pwg-fx5h in the password form",
    "[GHSA-7r4h-2h23-6jq9]: https://example.com/advisories/GHSA-7r4h-2h23-6jq9",
    "Fixes GHSA-9wx4-h78v-vm56",
    "PASSWORD=$(date +%s | sha256sum | base64 | head -c 32)",
    'DB_PASSWORD="$(date +%Y%m%d%H%M%S)"',
    "password=$(date +%Y%m%d%H%M%S)",
    "mysql -uroot -p$(cat /run/secrets/db)",
    "--password $(openssl rand -base64 32)",
    "PASSWORD=`date +%s%N`",
    "SECRET_KEY=$(head -c32 /dev/urandom | base64 -w0)",
    "The password is base64-encoded, and the password for staging is out-of-date.",
    "The password is sha256 of the name; the password is `None` by default.",
    "The key is to keep it small; the cache key is " + "9f86d081884c7d65" * 2,
    "the public key is " + "9f86d081884c7d65" * 4,
    "Tests pass on python311",
    "Decided on password: argon2id, not bcrypt",
    "Secret: `prod/payments/stripe`",
    'existingSecret: "postgres-credentials"',
    "docker run --name mysql -p3306:3306",
    'render_pass = "shadow"',
    "CURLOPT_PASSWORD: clarify the default",
    "token = get_token()",
    "token = tokens[0]",
    "connect(password=password, token=self.token)",
    "connect(password=supplied)",
    "password = request.form['password']",
    "def login(password: str, private_key: Ed25519PrivateKey):",
    "password == other_password",
    'print("password: " + name + "!")',
    '"password": "Enter your password"',
    'token = "identifier"',
    "max_tokens=4096",
    'token = r"[-!#$%&*+.^_|~0-9a-zA-Z]+"',
    'require("DB_PASSWORD", "DB_HOSTNAME")',
    'only("password", "username")',
    "if not password:\n    continue",
    "password:\n  description: Of the account",
    "API_KEY=$OPENAI_API_KEY",
    "PASSWORD=${DB_PASSWORD}",
    "TOKEN=<your token>",
    "API_KEY=your_key_here",
    "password=********",
    "PWD=/home/someone/shop",
    "postgres://user:password@localhost/db",
    "https://example.com:8080/a@b",
    "git@github.com:owner/name.git",
    "Bearer authentication is now optional",
    "task-management-and-scheduling-service uses sk-learn-compatible-estimators",
    "Reverts 3f786850e387550fdab836ed7e6dc881de23001b",
    "session 123e4567-e89b-42d3-a456-426614174000",
    "sha256:" + "9f86d081884c7d65" * 4,
    f"A key starts with {BEGIN} and ends with {END}.",
]


@pytest.mark.parametrize(("kind", "token"), TOKENS, ids=[kind for kind, _ in TOKENS])
@pytest.mark.parametrize("frame", ["{}", "İ use “{}”, then stop.", "one\\n{} two"])
def test_a_token_is_known_by_its_shape(kind, token, frame):
    assert redact(frame.format(token)) == (frame.format(f"[REDACTED:{kind}]"), [kind])


@pytest.mark.parametrize(("frame", "secret", "kind"), PLACED, ids=[row[0] for row in PLACED])
def test_a_secret_is_known_by_its_place(frame, secret, kind):
    assert redact(frame.format(secret)) == (frame.format(f"[REDACTED:{kind}]"), [kind])


@pytest.mark.parametrize("text", HARMLESS)
def test_prose_code_hashes_and_placeholders_survive(text):
    assert redact(text) == (text, [])


@pytest.mark.parametrize("gap", ["\n", "\r\n", "\\n", "\n+", "\n    17→", " "])
@pytest.mark.parametrize("ending", [[END], []], ids=["whole", "cut short"])
def test_a_private_key_goes_however_it_is_laid_out(gap, ending):
    text = "Before. " + gap.join([BEGIN, *KEY_LINES, *ending]) + "\nThen it worked."
    assert redact(text)[0] == "Before. [REDACTED:private_key]\nThen it worked."


FRAGMENTS = [
    *(token for _, token in TOKENS),
    *(BEGIN, END, NOISE, "password", "TOKEN", "_secret", "api_key", "Bearer ", "curl -u a:"),
    *("--password", "http://", "user:", "hunter2", "[REDACTED:", "mysql -p", "é", "\ud800"),
    *"=:@\"' \n.-]\\(",
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join)


@settings(derandomize=True, max_examples=1000, deadline=None, database=None)
@given(TEXTS)
def test_redacting_twice_changes_nothing_more(text):
    once, kinds = redact(text)
    assert redact(once) == (once, [])
    assert bool(kinds) == (once != text)
    assert all(first.end <= second.start for first, second in pairwise(find_secrets(text)))


CUT_SECRETS = [
    (GITHUB, NOISE),
    (JWT, NOISE),
    (KEY, NOISE),
    (f'password = "{NOISE}"', NOISE),
    (f"postgres://app:{NOISE}@db", NOISE),
]


def leaks(text, secret):
    return any(secret[start : start + 6] in text for start in range(len(secret) - 5))


@pytest.mark.parametrize(("written", "secret"), CUT_SECRETS, ids=range(len(CUT_SECRETS)))
@pytest.mark.parametrize("filler", [",", " ", "\n"])
def test_shortening_never_leaves_part_of_a_secret(written, secret, filler):
    for before in range(0, 1000, 3):
        text = filler * before + written + filler * (1000 - before)
        assert not leaks(redact(shorten(text, 400))[0], secret)


@pytest.mark.parametrize(("written", "secret"), CUT_SECRETS, ids=range(len(CUT_SECRETS)))
def test_splitting_loses_nothing_and_leaves_no_part_of_a_secret(written, secret):
    text = ",,".join([written] * (120_000 // len(written)))
    parts = list(pieces(text))
    assert "".join(parts) == text
    assert len(parts) > 1
    for part in parts:
        redacted = redact(part)[0]
        assert len(redacted) <= limits.CONTENT_CHARACTERS
        assert not leaks(redacted, secret)


def test_shortening_keeps_both_ends_and_says_so():
    lines = [f"line {number}" for number in range(1000)]
    short = shorten("\n".join(lines), 400)
    kept = short.splitlines()
    assert (kept[0], kept[-1]) == ("line 0", "line 999")
    [notice] = set(kept) - set(lines)
    assert notice.endswith("characters left out]")
    assert len(short) < 450
