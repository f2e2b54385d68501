"""How two journals' knowledge of one entry is merged. No clock is consulted.

An entry's text is a graph of revisions, which only grows. Each of its other parts, such as a link
or its being deleted, is a value with a count of its changes. Joining two graphs gives the same
result in any order and however often it is repeated, so files may arrive in any way at all.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, NamedTuple

_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"))


def digest_of(value: object) -> str:
    return blake2b(_CANONICAL.encode(value).encode(), digest_size=8).hexdigest()


class Revision(NamedTuple):
    # One more than its deepest parent's.
    depth: int
    parents: list[str]
    # The digest of its text; None once that has been erased.
    text: str | None
    change: str
    by: str | None


@dataclass
class RevisionGraph:
    revisions: dict[str, Revision] = field(default_factory=dict)
    # A count and a value. None is the value of what is absent.
    parts: dict[str, list[Any]] = field(default_factory=dict)
    # The fields below are local, and not synced. This is the last entry version recorded.
    version: int = 0
    # The journal's current values for parts that it could not apply yet.
    held: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "RevisionGraph":
        revisions = {name: Revision(*one) for name, one in values.get("revisions", {}).items()}
        parts = {name: [count, value] for name, (count, value) in values["parts"].items()}
        return cls(revisions, parts, values.get("version", 0), values.get("held", {}))

    def shared(self) -> dict[str, Any]:
        return {"revisions": self.revisions, "parts": self.parts}

    def stored(self) -> str:
        return _CANONICAL.encode(self.shared() | {"version": self.version, "held": self.held})

    def fingerprint(self) -> str:
        return _CANONICAL.encode(self.shared())

    def value(self, part: str) -> Any:
        return self.parts.get(part, (0, None))[1]

    def texts(self) -> set[str]:
        return {one.text for one in self.revisions.values() if one.text}

    def in_order(self) -> list[str]:
        """Parents before children. The last is the one that every journal shows."""
        kept = (name for name, one in self.revisions.items() if one.text)
        return sorted(kept, key=lambda name: (self.revisions[name].depth, name))

    def heads(self) -> list[str]:
        """The revisions that nobody has edited further. More than one is a clash."""
        leaves = self.leaves()
        return [name for name in self.in_order() if name in leaves]

    def shown(self) -> str | None:
        return next((self.revisions[name].text for name in reversed(self.in_order())), None)

    def revise(self, text: str, change: str, by: str | None, parents: Iterable[str]) -> str:
        """Named for its text and parents, so that the same edit made twice is one revision."""
        parents = sorted(parents)
        depth = 1 + max((self.revisions[parent].depth for parent in parents), default=0)
        name = digest_of([parents, text])
        self.revisions[name] = Revision(depth, parents, text, change, by)
        return name

    def leaves(self) -> set[str]:
        """The heads, and those that would be heads if their text had not been erased."""
        return self.revisions.keys() - {p for one in self.revisions.values() for p in one.parents}

    def common_text(self, names: Iterable[str]) -> str | None:
        """That of the latest revision from which all of these descend."""
        common = set.intersection(*map(self._ancestors, names))
        latest = max(common, key=lambda name: (self.revisions[name].depth, name), default=None)
        return self.revisions[latest].text if latest else None

    def sides(self, names: Sequence[str], change: str) -> set[str]:
        """Since `names` parted: the texts that `change` made, and those of their siblings."""
        lines = [*map(self._ancestors, names)]
        since = [self.revisions[name] for name in set.union(*lines) - set.intersection(*lines)]
        forks = [one.parents for one in since if one.change == change]
        return {one.text for one in since if one.text and one.parents in forks}

    def _ancestors(self, name: str) -> set[str]:
        found, waiting = set(), [name]
        while waiting:
            if (name := waiting.pop()) in self.revisions and name not in found:
                found.add(name)
                waiting += self.revisions[name].parents
        return found

    def keep_only(self, texts: Iterable[str]) -> bool:
        """Record that any other text has been erased. Returns whether there was one."""
        gone = self.texts().difference(texts)
        for name, one in self.revisions.items():
            if one.text in gone:
                self.revisions[name] = one._replace(text=None)
        return bool(gone)

    def observe(self, parts: Mapping[str, Any]) -> list[str]:
        """Count as changed, and return, each part that the journal no longer has as it was."""
        changed = [
            part
            for part in parts.keys() | self.parts.keys()
            if parts.get(part) != self.held.get(part, self.value(part))
        ]
        for part in changed:
            self.parts[part] = [self.parts.get(part, (0,))[0] + 1, parts.get(part)]
            self.held.pop(part, None)
        return changed

    def hold(self, parts: Mapping[str, Any], among: Iterable[str]) -> None:
        """Note where the journal differs for now, so that it is not taken for a change."""
        self.held = {part: parts.get(part) for part in among if parts.get(part) != self.value(part)}

    def join(self, other: "RevisionGraph") -> None:
        for name, theirs in other.revisions.items():
            ours = self.revisions.get(name, theirs)
            # The same edit may have been made under two names.
            first = min(ours, theirs, key=lambda one: (one.change, one.by or ""))
            self.revisions[name] = first._replace(text=ours.text and theirs.text)
        for part, counted in other.parts.items():
            self.parts[part] = max(self.parts.get(part, counted), counted, key=_rank)


def _rank(counted: list[Any]) -> tuple[int, str]:
    return counted[0], _CANONICAL.encode(counted[1])
