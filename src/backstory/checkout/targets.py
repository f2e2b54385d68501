"""What `why` is asked about: lines of a file, a whole file, or a symbol."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from backstory import limits
from backstory.checkout.deadline import Deadline
from backstory.checkout.git import ask_git, read_git
from backstory.checkout.history import GREP
from backstory.checkout.lineage import tokens_of
from backstory.checkout.paths import as_on_disk, local_path, path_inside, real_path
from backstory.checkout.repository import Repository
from backstory.checkout.symbols import (
    definition_in,
    is_code,
    last_line_of,
    names_around,
    symbols_named,
)
from backstory.errors import InvalidInput, NotFound
from backstory.text.literals import looks_literal

# As people, compilers and the addresses of code hosts write them.
_LINES = re.compile(r"(.+?)(?::|#L)(\d{1,9})(?:[-–,]L?(\d{1,9})|:\d+)?:?")
_IN_FILE = re.compile(r"(.+?)::?([\w$]+(?:(?:\.|::)[\w$]+)*)(?:\(\))?")
_QUALIFIED = re.compile(r"(?:.*\W)?([\w$]+)(?:\.|::|#|->)([\w$]+)")
_TEST = re.compile(r"(?:^|[/_.])(?:tests?|specs?|testing|fixtures?|examples?|vendor)[/_.]")
_OTHERS_NAMED = 3
_NAMES = 3
# Added to the doubt of a definition.
_IN_TESTS, _NOT_DEFINED = 10, 100
# Less doubt than this is a function, a type or a global, and not a local variable.
_TOP_LEVEL = 4
_FEW_FILES = 3


@dataclass
class Target:
    # Empty for a symbol that no file holds.
    path: str = ""
    # Empty for a file whose lines cannot be followed.
    numbers: list[int] = field(default_factory=list)
    # The line that says most about the rest.
    key_line: int | None = None
    # Where to find a file that is gone from the checkout, and the commit that removed it.
    revision: str | None = None
    removal: str | None = None
    symbol: str | None = None
    # What notes might call it, the most specific name first.
    names: list[str] = field(default_factory=list)
    is_tracked: bool = True
    remarks: list[str] = field(default_factory=list)
    label: str = ""


class TargetFinder:
    def __init__(self, repository: Repository, folder: Path, deadline: Deadline) -> None:
        self._repository, self._root = repository, repository.root
        self._folder = real_path(folder)
        self._deadline = deadline

    def find(self, given: str) -> Target:
        given = given.strip().strip("`")
        if not given or not given.isprintable():
            raise InvalidInput(
                "target must be one line of text.",
                "Give PATH, PATH:LINE, PATH:LINE-LINE or a symbol.",
            )
        if target := self._file(given):
            return self._lines(target)
        if at := _LINES.fullmatch(given):
            target = self._file(at[1]) or self._former_file(at[1])
            return self._lines(target, int(at[2]), int(at[3] or at[2]))
        if (at := _IN_FILE.fullmatch(given)) and (target := self._file(at[1])):
            return self._symbol(at[2], target.path)
        if "/" in given or "\\" in given:
            return self._lines(self._former_file(given))
        return self._symbol(given.removesuffix("()"))

    def submodule_of(self, given: str) -> tuple[Path, str] | None:
        """The checkout inside this one that a path leads into, and the rest of the target."""
        for path in self._paths(given.strip().strip("`")) if given.isprintable() else ():
            for folder in reversed(Path(path).parents[:-1]):
                if os.path.lexists(self._root / folder / ".git"):
                    return self._root / folder, Path(path).relative_to(folder).as_posix()
                if not os.path.lexists(self._root / path) and self._is_submodule(folder.as_posix()):
                    raise NotFound(
                        f"{folder.as_posix()} is a submodule that is not checked out.",
                        "Run `git submodule update --init`.",
                    )
        return None

    def _is_submodule(self, folder: str) -> bool:
        if not (self._root / ".gitmodules").exists() or any((self._root / folder).glob("*")):
            return False
        return (self._ask("ls-files", "--stage", "--", folder) or "").startswith("160000")

    def _paths(self, given: str) -> list[str]:
        """Relative to the root: as seen from the working folder, and then from the root."""
        name = local_path(given).replace("\\", "/")
        paths = (Path(os.path.normpath(base / name)) for base in (self._folder, self._root))
        # The file itself may be a link, which git tracks as one.
        real = (as_on_disk(real_path(path.parent) / path.name) for path in paths)
        inside = (path_inside(str(path), str(self._root)) for path in real)
        return list(dict.fromkeys(path or "." for path in inside if path is not None))

    def _file(self, given: str) -> Target | None:
        paths = self._paths(given)
        tracked = self._listed(*paths) if paths else []
        for path in paths:
            if path in tracked:
                return Target(path)
            if os.path.isfile(self._root / path):  # noqa: PTH113 (takes any text for a path)
                remark = f"git does not track {path}, so no commit explains it."
                return Target(path, is_tracked=False, remarks=[remark])
        # A package often shares its name with a function.
        if tracked and not (given.isidentifier() and self._definitions(given)):
            raise InvalidInput(f"{given} is a folder.", f"Give a file in it, such as {tracked[0]}.")
        if not re.search(r"[./]\w+$", given):
            return None
        fits = [path for path in self._listed() if path.endswith(f"/{given}")]
        if len(fits) > 1:
            raise InvalidInput(
                f"{given} could be any of {len(fits)} files: {', '.join(fits[:_OTHERS_NAMED])}.",
                "Give more of its path.",
            )
        return Target(fits[0]) if fits else None

    def _former_file(self, given: str) -> Target:
        paths = self._paths(given)
        if not paths:
            raise NotFound(f"{given} is outside {self._root}.", "Ask from inside its repository.")
        for path in paths:
            last = self._ask("rev-list", "--max-count=1", "HEAD", "--", path)
            if last and self._ask("cat-file", "-t", f"HEAD:{path}") == "blob":
                return Target(path, revision="HEAD")
            if last and self._ask("cat-file", "-t", f"{last}^:{path}") == "blob":
                remark = f"{path} is gone. This is about its last version."
                return Target(path, revision=f"{last}^", removal=last, remarks=[remark])
        raise NotFound(
            f"{given} is no file of this checkout, and never was.",
            "Give a path from the working folder or from the repository's root.",
        )

    def _lines(self, target: Target, first: int | None = None, last: int = 0) -> Target:
        path, lines = target.path, self._read(target)
        target.label = path if first is None else f"{path}:{first}" + f"-{last}" * (last != first)
        if first is None:
            target.numbers = _significant(lines or [], 1, len(lines or []))
            return target
        if lines is None:
            raise InvalidInput(
                f"{path} has no lines to follow: it is binary, a link, or over "
                f"{limits.FOLLOWED_BYTES // limits.MB} MB.",
                f"Ask about the whole file: {path}.",
            )
        if not 1 <= first <= len(lines) or last < first:
            raise InvalidInput(
                f"There is no {target.label}: the file has {len(lines):,} lines.",
                "Lines count from 1, and a range goes from the first to the last.",
            )
        # A blank line or a lone bracket is there because of what comes before it.
        target.numbers = (
            _significant(lines, first, last) or _significant(lines, 1, first)[-1:] or [first]
        )
        top = target.numbers[0]
        defined = definition_in(lines[top - 1])
        is_own = defined and (defined.is_block or not lines[top - 1][0].isspace())
        target.key_line = (
            top if len(target.numbers) == 1 or (defined and defined.is_block) else None
        )
        names = [defined.name] if defined and is_own else []
        names += [*names_around(lines, top)][:1]
        certain = set(names)
        names += symbols_named(lines[top - 1], ())[: 2 * _NAMES] if first == last else ()
        own = (name for name in dict.fromkeys(names) if name in certain or self._is_own(name))
        target.names = list(islice(own, _NAMES))
        return target

    def _is_own(self, name: str) -> bool:
        """What notes say of a name that the language or a library gives explains no line."""
        places = self._grep(name, None)
        if any(doubt % _IN_TESTS < _TOP_LEVEL and doubt < _NOT_DEFINED for doubt, _, _ in places):
            return True
        return looks_literal(name) and len({path for _, path, _ in places}) <= _FEW_FILES

    def _symbol(self, symbol: str, path: str | None = None) -> Target:
        qualified = _QUALIFIED.fullmatch(symbol)
        owner, name = qualified.groups() if qualified else (None, symbol)
        places = self._definitions(name, path)
        if owner:
            owners = {its for _, its, _ in self._grep(owner, path)}
            places = [p for p in places if p[1] in owners or Path(p[1]).stem == owner]
            places.sort(key=lambda place: owner not in self._enclosing(*place[1:]))
        if not places and path:
            raise NotFound(f"{path} does not define {symbol}.", f"Give a line of it: {path}:LINE.")
        if not places:
            return Target(symbol=symbol, names=[symbol], label=symbol)
        doubt, path, first = places[0]
        last = last_line_of(self._read(Target(path)) or [], first)
        target = self._lines(Target(path, symbol=symbol), first, last)
        target.key_line, target.names = first, [name]
        rivals = [f"{its}:{number}" for rank, its, number in places[1:] if rank == doubt]
        if rivals and not owner:
            target.remarks.append(
                f"{symbol} is also defined at {', '.join(rivals[:_OTHERS_NAMED])}."
            )
        return target

    def _definitions(self, name: str, path: str | None = None) -> list[tuple[int, str, int]]:
        return [place for place in self._grep(name, path) if place[0] < _NOT_DEFINED]

    def _grep(self, word: str, path: str | None) -> list[tuple[int, str, int]]:
        """Where the code holds a word, its likeliest definition first."""
        found = self._ask(*GREP, "--line-number", f"-e{word}", "--", *filter(None, [path])) or ""
        places = []
        for its, number, text in re.findall(r"([^\0]+)\0(\d+)\0(.*)\n?", found):
            defined = definition_in(text.lstrip("\ufeff"))
            doubt = defined.doubt if defined and defined.name == word else _NOT_DEFINED
            if is_code(its) and not self._is_large(its):
                places.append((doubt + (_IN_TESTS if _TEST.search(its) else 0), its, int(number)))
        return sorted(places)

    def _enclosing(self, path: str, number: int) -> list[str]:
        return [*names_around(self._read(Target(path)) or [], number)]

    def _is_large(self, path: str) -> bool:
        file = self._root / path
        return file.is_file() and file.stat().st_size > limits.FOLLOWED_BYTES

    def _read(self, target: Target) -> list[str] | None:
        """Lines as git counts them. None for what has none."""
        file = self._root / target.path
        if not target.revision and not os.path.lexists(file):
            target.revision = "HEAD"
        if target.revision:
            name = f"{target.revision}:{target.path}"
            text = read_git(self._root, "cat-file", "blob", name, deadline=self._deadline)
        elif file.is_symlink() or not file.is_file() or self._is_large(target.path):
            return None
        else:
            text = file.read_bytes().decode("utf-8-sig", "replace")
        if "\0" in text or len(text) > limits.FOLLOWED_BYTES:
            return None
        return text.removesuffix("\n").split("\n") if text else []

    def _listed(self, *paths: str) -> list[str]:
        with suppress(InvalidInput):
            return self._repository.files(under=paths, deadline=self._deadline)
        return []

    def _ask(self, *arguments: str) -> str | None:
        return ask_git(self._root, *arguments, deadline=self._deadline)


def _significant(lines: list[str], first: int, last: int) -> list[int]:
    return [number for number, line in enumerate(lines[first - 1 : last], first) if tokens_of(line)]
