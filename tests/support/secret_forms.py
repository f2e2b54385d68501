"""Everyday ways in which a secret is written down. Values are made when a test runs.

A form is text with `«generator»` where the secret goes. Forms are separated by a line of `--`.
"""

import base64
import random
import re
import string
import uuid
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "privacy" / "secret_forms"
ALNUM = string.ascii_letters + string.digits
_WORDS = "amber basin cedar drift ember fjord grove harbor ivory juniper kettle lantern meadow"
_SLOT = re.compile(r"«(\w+)(?::(\d+))?»")


def _from(alphabet, usual):
    return lambda chance, size: "".join(chance.choices(alphabet, k=size or usual))


def _bytes(encode, usual):
    return lambda chance, size: encode(chance.randbytes(size or usual)).decode()


def _human(chance, _):
    word = chance.choice(_WORDS.split()).title() + chance.choice(_WORDS.split())
    return f"{word}{chance.randint(10, 2030)}{chance.choice('!@#*')}"


GENERATORS = {
    "alnum": _from(ALNUM, 32),
    "hex": _from("0123456789abcdef", 32),
    "lower": _from(string.ascii_lowercase + string.digits, 24),
    "upper": _from(string.ascii_uppercase + string.digits, 16),
    "letters": _from(string.ascii_lowercase, 16),
    "digits": _from(string.digits, 12),
    "base32": _from(string.ascii_uppercase + "234567", 32),
    "urlsafe": _from(ALNUM + "-_", 43),
    # openssl rand -base64
    "base64": _bytes(base64.b64encode, 32),
    "fernet": _bytes(base64.urlsafe_b64encode, 32),
    "aws": _from(ALNUM + "/+", 40),
    # django.core.management.utils.get_random_secret_key
    "django": _from(string.ascii_lowercase + string.digits + "!@#$%^&*(-_=+)", 50),
    # The symbols that password managers use by default, and all that they can.
    "manager": _from(ALNUM + "!@#$%^&*", 20),
    "symbols": _from(ALNUM + "!#$%&()*+,-./:;<=>?@[]^_{|}~", 24),
    # Terraform's random_password
    "terraform": _from(ALNUM + "!@#$%&*()-_=+[]{}<>:?", 16),
    "wordpress": _from(ALNUM + "!@#$%^&*()-_ []{}<>~`+=,.;:/?|", 64),
    "azure": _from(ALNUM + "~._-", 34),
    "uuid": lambda chance, _: str(uuid.UUID(int=chance.getrandbits(128), version=4)),
    "human": _human,
    "phrase": lambda chance, _: "-".join(chance.sample(_WORDS.split(), 4)),
    "word": lambda chance, _: "".join(chance.sample(_WORDS.split(), 2)),
    "short": lambda chance, _: (
        f"{''.join(chance.sample(_WORDS.split(), 2))}{chance.randint(1, 99)}"
    ),
    "three": lambda chance, _: "-".join(chance.sample(_WORDS.split(), 3)),
    "spaced": lambda chance, _: " ".join(chance.sample(_WORDS.split(), 4)),
    "login": lambda chance, _: base64.b64encode(
        f"deploy:{GENERATORS['alnum'](chance, 14)}".encode()
    ).decode(),
}


def forms(name):
    return (FOLDER / f"{name}.txt").read_text("utf-8").strip("\n").split("\n--\n")


def filled(form, seed):
    """The form's text, and the secrets in it."""
    chance, secrets = random.Random(f"{seed} {form}"), []

    def fill(slot):
        secrets.append(GENERATORS[slot[1]](chance, int(slot[2] or 0)))
        return secrets[-1]

    return _SLOT.sub(fill, form), secrets


def leaks(text, secrets):
    """Whether eight characters of any of them are in the text."""
    return any(one[at : at + 8] in text for one in secrets for at in range(len(one) - 7))
