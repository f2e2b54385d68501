"""The files and code symbols that a text names."""

import re
from collections.abc import Iterable

from backstory.text.literals import paths_in

# A sweeping commit or a pasted listing is not about each thing in it.
_MOST = 40
_BUILD_FILE = re.compile(r"(?<![\w/.])[A-Z][a-z]+file\b(?!\.\w)")
_URL = re.compile(r"://\S+")
_SYMBOL = re.compile(
    r"""(?<![\w/\\-])(?:
          [A-Za-z_]\w{2,79}+(?=\()                           # a call
        | (?<=`)[A-Za-z_]\w{2,79}+(?=`)                      # marked as code
        | (?=\w{0,79}?(?:_[^\W_]|[a-z0-9][A-Z]|[A-Z]{2}[a-z]{2}))[A-Za-z_]\w{2,79}+
    )(?![\w/\\])""",
    re.VERBOSE | re.ASCII,
)
# Most prose fails these, which cost far less than the patterns they guard.
_MAY_HOLD_SYMBOL = re.compile(r"[_(`]|[A-Z](?<=\w\w)")
_MAY_HOLD_PATH = re.compile(r"[./\\]\w")


def paths_named(text: str, listed: Iterable[str], root: str) -> tuple[str, ...]:
    """Those that could be inside the checkout at `root`, relative to it."""
    found = [*listed, *(paths_in(text) if _MAY_HOLD_PATH.search(text) else ())]
    if "file" in text:
        found += _BUILD_FILE.findall(text)
    relative = (str(path).removeprefix(f"{root}/").rstrip("/") for path in found)
    return tuple(dict.fromkeys(filter(_is_inside, relative)))[:_MOST]


def symbols_named(text: str, paths: Iterable[str]) -> tuple[str, ...]:
    """Words written as code is: `order_id`, `parseDate`, `flush()`, or any word in backticks."""
    if not _MAY_HOLD_SYMBOL.search(text):
        return ()
    # `user_store.py` names a file, not a symbol.
    of_files = {path.rpartition("/")[2].partition(".")[0] for path in paths}
    found = dict.fromkeys(_SYMBOL.findall(_URL.sub(" ", text)))
    return tuple(word for word in found if word not in of_files or _stands_alone(word, text))[
        :_MOST
    ]


def _stands_alone(word: str, text: str) -> bool:
    return bool(re.search(rf"(?<![\w/]){word}(?!\w|\.[a-z]{{1,4}}\b(?!\())", text))


def _is_inside(path: str) -> bool:
    return path.isprintable() and ":" not in path and not {"", ".."} & set(path.split("/"))
