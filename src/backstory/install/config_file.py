"""Another program's settings file, changed as little as possible and never left half written."""

import codecs
import json
import os
import shutil
import tomllib
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from backstory import limits
from backstory.agents.agent import SERVER_NAME, Syntax
from backstory.errors import InvalidInput
from backstory.install import json_editing
from backstory.replacing import replacing
from backstory.sources.files import utf8_text

_LARGEST = 100 * limits.MB
_UNSAFE = "it is laid out in a way that cannot be edited safely"


class UnusableConfig(Exception):
    """Says what is wrong with a file that must be left alone."""


class SettingsFile:
    """`text` may be changed, and then saved. It is empty if there is no file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._original = _read(path)
        try:
            text = utf8_text(self._original or b"")
        except InvalidInput:
            raise UnusableConfig("it is not saved as UTF-8") from None
        self._is_crlf = 0 < text.count("\r\n") == text.count("\n")
        self.text = self._unchanged = text.replace("\r\n", "\n") if self._is_crlf else text

    @property
    def is_changed(self) -> bool:
        return self.text != self._unchanged

    @property
    def was_made_by_us(self) -> bool:
        """A file that was there before the first install has a backup from before it."""
        first = _read(_backup_of(self.path, 1))
        return not self.path.is_symlink() and (first is None or SERVER_NAME.encode() in first)

    def save(self, *, back_up: bool) -> Path | None:
        """Returns the backup, if one was made. A file of ours with nothing left in it goes."""
        # A dotfile manager's link must stay a link.
        target = Path(os.path.realpath(self.path))
        if self._original is not None and not os.access(target, os.W_OK):
            raise UnusableConfig("it is read-only")
        text = self.text.replace("\n", "\r\n") if self._is_crlf else self.text
        mark = codecs.BOM_UTF8 if (self._original or b"").startswith(codecs.BOM_UTF8) else b""
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            backup = _back_up(self.path, self._original) if back_up else None
            if text.strip() in ("", "{}") and self.was_made_by_us:
                target.unlink()
            else:
                self._replace(target, mark + text.encode())
        except OSError as error:
            raise UnusableConfig(f"it cannot be written ({error.strerror})") from None
        return backup

    def _replace(self, target: Path, data: bytes) -> None:
        with replacing(target) as partial:
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if _read(self.path) != self._original:
                raise UnusableConfig("another program has just changed it")
            if self._original is not None:
                shutil.copymode(target, partial)


class ConfigFile(SettingsFile):
    def __init__(self, path: Path, syntax: Syntax) -> None:
        super().__init__(path)
        self._syntax = syntax
        self._values = self._parsed(self.text)

    def get(self, path: Sequence[str]) -> Any:
        value = self._values
        for depth, name in enumerate(path):
            if not isinstance(value, dict):
                raise UnusableConfig(f"{'.'.join(path[:depth]) or 'its content'} is not an object")
            if name not in value:
                return None
            value = value[name]
        return value

    def put(self, path: Sequence[str], value: Any) -> None:
        if self.get(path) != value:
            edit = _put_toml if self._syntax == "toml" else json_editing.put
            self._take(lambda: edit(self.text, path, value), path, value)

    def drop(self, path: Sequence[str]) -> None:
        """Remove a member, and the object around it if that leaves it empty."""
        if self.get(path) is not None:
            edit = _drop_toml if self._syntax == "toml" else json_editing.drop
            self._take(lambda: edit(self.text, path), path, None)
            if path[:-1] and self.get(path[:-1]) == {}:
                self.drop(path[:-1])

    def get_list(self, path: Sequence[str]) -> list[Any]:
        items = self.get(path)
        if items is not None and not isinstance(items, list):
            raise UnusableConfig(f"{'.'.join(path)} is not a list")
        return items or []

    def put_list(self, path: Sequence[str], items: list[Any]) -> None:
        if items:
            self.put(path, items)
        else:
            self.drop(path)

    def _parsed(self, text: str) -> Any:
        try:
            if self._syntax == "toml":
                return tomllib.loads(text)
            return json_editing.parse(text, with_comments=self._syntax == "jsonc")
        except (ValueError, RecursionError) as error:
            language = "TOML" if self._syntax == "toml" else "JSON"
            raise UnusableConfig(f"it is not valid {language} ({error})") from None

    def _take(self, edit: Callable[[], str], path: Sequence[str], value: Any) -> None:
        """Accept an edit only if it reads back as that change and no other."""
        try:
            before, text = self._values, edit()
            self._values = self._parsed(text)
        except (TOMLKitError, ValueError, UnusableConfig):
            raise UnusableConfig(_UNSAFE) from None
        if self.get(path) != value or _without(before, path) != _without(self._values, path):
            raise UnusableConfig(_UNSAFE)
        self.text = text


def snippet(syntax: Syntax, values: dict[str, Any]) -> str:
    if syntax != "toml":
        return json.dumps(values, indent=2, ensure_ascii=False)
    return tomlkit.dumps(values).strip()


def _without(values: dict[str, Any], path: Sequence[str]) -> dict[str, Any]:
    rest = {name: value for name, value in values.items() if name != path[0]}
    inner = _without(values.get(path[0], {}), path[1:]) if path[1:] else {}
    return rest | ({path[0]: inner} if inner else {})


def _read(path: Path) -> bytes | None:
    try:
        if path.stat().st_size > _LARGEST:
            raise UnusableConfig(f"it is larger than {_LARGEST // limits.MB} MB")
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise UnusableConfig(f"it cannot be read ({error.strerror})") from None


def _backup_of(path: Path, number: int) -> Path:
    return path.with_name(f"{path.name}.backstory-{number}.bak")


def _back_up(path: Path, data: bytes | None) -> Path | None:
    """Never over an earlier backup, and private, since these files hold tokens."""
    if data is None:
        return None
    names = (_backup_of(path, number) for number in count(1))
    backup = next(name for name in names if not os.path.lexists(name))
    backup.touch(mode=0o600, exist_ok=False)
    backup.write_bytes(data)
    return backup


def _put_toml(text: str, path: Sequence[str], value: Any) -> str:
    """Set a member and the tables that lead to it, keeping the layout and comments."""
    if isinstance(value, dict):
        # tomlkit misplaces a new table beside dotted keys. At the end, one is wrong only if its
        # parent is an inline table.
        appended = "\n".join(filter(None, [text, tomlkit.dumps(_nested(path, value))]))
        with suppress(tomllib.TOMLDecodeError):
            tomllib.loads(appended)
            return appended
    document = tomlkit.parse(text)
    _table_at(document, path[:-1])[path[-1]] = value
    return tomlkit.dumps(document)


def _drop_toml(text: str, path: Sequence[str]) -> str:
    """Remove a member that is there."""
    document = tomlkit.parse(text)
    del _table_at(document, path[:-1])[path[-1]]
    left = tomlkit.dumps(document)
    # The blank line that set the table apart would pile up with each install.
    return left[:-1] if left.endswith("\n\n") and not text.endswith("\n\n") else left


def _nested(path: Sequence[str], value: Any) -> Any:
    return {path[0]: _nested(path[1:], value)} if path else value


def _table_at(table: Any, path: Sequence[str]) -> Any:
    return _table_at(table[path[0]], path[1:]) if path else table
