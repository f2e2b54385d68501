"""Reading a repository's documents into the journal.

The default branch's are the project's. What another branch adds or rewrites is kept beside them,
under the branch's name, so that going from one to the other changes nothing.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from backstory import limits
from backstory.agents.transcripts.formats import is_saved_chat
from backstory.checkout.deadline import Deadline
from backstory.checkout.trees import Dates, Mainline, Tree
from backstory.entries.exclusions import MARKER
from backstory.errors import InvalidInput
from backstory.ingest.sections import Sections, digest, key_of
from backstory.ingest.source import CheckoutSource, PassResult
from backstory.model import Checkpoint, Problem, SourceItem, origin_of
from backstory.projects.lookup import Projects
from backstory.sources import documents
from backstory.sources.decisions import RECORD_PLACE
from backstory.sources.documents import DocumentPart
from backstory.store import Store

# The checkpoint that says where the default branch stood, and which blobs of it have been read.
_MAINLINE = "mainline"
# Goes up when every document is to be read again.
_EDITION = 3
_ATTRIBUTES = ".gitattributes"
_NOT_OWN = ("linguist-vendored", "linguist-generated")
# Few enough for a hook's time. A section is followed between any files of one batch.
_BATCH_FILES = 25


class DocumentSource(CheckoutSource):
    def __init__(
        self, store: Store, projects: Projects, folder: Path, time_limit: float | None
    ) -> None:
        self._deadline = Deadline(time_limit)
        super().__init__(store, projects, folder, "docs")
        self._state = store.sources.checkpoints(self.origin)
        self._clone = origin_of("clone", str(self._repository.git_folder))
        # A digest of the files last read here, by branch; the default one is "".
        self._before: dict[str, str] = self._state.get(self._clone, {})
        self._seen = dict(self._before)
        self._ended: set[str] = set()
        self._read = self._total = 0
        self._counts = Counter(withdrawn=0, restored=0)
        self._last_checkpoints: list[Checkpoint] = []
        self._is_done = self._has_documents = False

    def items(self) -> Iterable[SourceItem]:
        if self._reason:
            return
        mainline = Mainline(
            self._repository, self._state.get(_MAINLINE, {}).get("name"), _is_wanted
        )
        tree = self._permitted(mainline.tree())
        self._has_documents = any(map(documents.is_document, tree.blobs))
        self._seen[""] = digest(_EDITION, sorted(tree.blobs.items()))
        if self._seen[""] != self._before.get("") and not self._is_behind(mainline):
            yield from self._read_mainline(mainline, tree)
        self._ended = mainline.ended(filter(None, self._seen))
        self._seen = {name: seen for name, seen in self._seen.items() if name not in self._ended}
        if self._seen != self._before:
            # Another branch may be the only one left with what these had.
            self._seen |= dict.fromkeys(filter(None, self._seen), "")
        if mainline.branch:
            self._has_documents = True
            own, fork = mainline.branch_trees()
            yield from self._read_branch(mainline.branch, self._permitted(own), fork)
        self._last_checkpoints.append(Checkpoint(self._clone, self._seen))
        self._is_done = True

    def position(self, stored: int) -> tuple[str, int, int | None]:
        return "Reading files", self._read, self._total

    def settle(self) -> PassResult:
        if self._seen != self._before:
            sections = self._sections()
            sections.end_branches(self._ended)
            sections.settle_decisions()
            with self._store.writing():
                for checkpoint in self._last_checkpoints:
                    self._store.sources.save_checkpoint(self.origin, checkpoint)
        result = self._result(more=not self._is_done)._replace(sections=self._counts)
        hint = "git tracks no documents here. A new file is read once it is added."
        return result._replace(hint=hint) if self._is_done and not self._has_documents else result

    def _permitted(self, tree: Tree) -> Tree:
        """Without what the gate would refuse, so that any stored sections of it are withdrawn.

        A marker counts where git has it too: the default branch may be checked out nowhere.
        """
        project, root = self._project, self._repository.root
        marked = tuple(path.removesuffix(MARKER) for path in tree.blobs if _is_marker(path))
        blobs = {
            path: blob
            for path, blob in tree.blobs.items()
            if not path.startswith(marked)
            if not self._exclusions.of_file(path, (str(root),), project.name, project.checkout)
        }
        return tree._replace(blobs=blobs)

    def _sections(self) -> Sections:
        return Sections(self._store, self.origin, self._project.name, self._counts)

    def _is_behind(self, mainline: Mainline) -> bool:
        last = self._state.get(_MAINLINE)
        if not last:
            return False
        return mainline.is_behind(
            last["commit"], last["seconds"], of_this_clone=last["clone"] == self._clone
        )

    def _read_mainline(self, mainline: Mainline, tree: Tree) -> Iterator[SourceItem]:
        sections, blobs = self._sections(), _own(tree)
        last = self._state.get(_MAINLINE, {}).get("blobs", {})
        done = {_name(path): blob for path, blob in blobs.items() if last.get(_name(path)) == blob}
        changed = [path for path in blobs if _name(path) not in done]
        removed = sections.paths(None) - blobs.keys()
        # So that even a first pass with little time has what the brief needs.
        changed.sort(key=lambda path: ("/" in path, not RECORD_PLACE.search(path), path))
        self._total += len(changed)
        dates = Dates(tree, changed, self._deadline)
        at = {"name": mainline.name, "commit": mainline.commit, "seconds": mainline.seconds()}
        for start in range(0, len(changed) or 1, _BATCH_FILES):
            is_last = start + _BATCH_FILES >= len(changed)
            parts, read, problems = _read(tree, changed[start : start + _BATCH_FILES])
            # A file that cannot be read keeps what it had.
            paths = (read - {problem.place for problem in problems}) | (
                removed if is_last else set()
            )
            yield from problems
            yield from sections.drafts(parts, paths, None, dates.of, leaving=removed)
            self._read += len(read)
            done = done | {_name(path): blobs[path] for path in read}
            checkpoint = Checkpoint(_MAINLINE, at | {"clone": self._clone, "blobs": done})
            if not is_last:
                yield checkpoint
        # Not yielded, since a pass that is out of time would stop there and never be done.
        self._last_checkpoints.append(checkpoint)

    def _read_branch(self, branch: str, tree: Tree, fork: Tree) -> Iterator[SourceItem]:
        ours, theirs = _versions(tree), _versions(fork)
        differing = dict(ours.items() - theirs.items())
        seen = (
            digest(_EDITION, sorted(differing.items()))
            if differing or branch in self._seen
            else None
        )
        if seen is None or seen == self._seen.get(branch):
            return
        self._seen[branch] = seen
        changed = sorted(differing.keys() & _own(tree).keys())
        parts, _, problems = _read(tree, changed)
        earlier = [path for path, _ in theirs.items() - ours.items() if documents.is_document(path)]
        sections = self._sections()
        sections.end_branches(self._ended)
        known = {*map(key_of, _read(fork, earlier)[0]), *sections.keys_outside(branch)}
        new = [part for part in parts if key_of(part) not in known]
        dates = Dates(tree, changed, self._deadline)
        yield from problems
        yield from sections.drafts(new, sections.paths(branch), branch, dates.of)


def _is_wanted(path: str) -> bool:
    """Attributes and markers decide which documents are read."""
    is_read = documents.is_document(path) or documents.is_sidecar(path)
    return is_read or path.endswith(_ATTRIBUTES) or _is_marker(path)


def _is_marker(path: str) -> bool:
    return path.rpartition("/")[2] == MARKER


def _own(tree: Tree) -> dict[str, str]:
    paths = set(filter(documents.is_document, tree.blobs))
    paths -= documents.translations(paths) | tree.marked(paths, *_NOT_OWN)
    versions = _versions(tree)
    return documents.without_copies({path: versions[path] for path in paths})


def _versions(tree: Tree) -> dict[str, str]:
    """Each file's blob. A document also changes when its sidecar does."""
    blobs = tree.blobs
    return blobs | {
        path: blobs[path] + blobs[its] for path, its in documents.sidecars(blobs).items()
    }


def _name(path: str) -> str:
    """Hashed, since a checkpoint outlives the entries that are erased."""
    return digest(_EDITION, path)


def _read(tree: Tree, paths: Collection[str]) -> tuple[list[DocumentPart], set[str], list[Problem]]:
    """The files' parts, which of them could be had, and what is wrong with any of those."""
    parts: list[DocumentPart] = []
    problems = []
    contents = tree.read(paths, limits.DOCUMENT_BYTES)
    sidecars = {
        path: its for path, its in documents.sidecars(tree.blobs).items() if path in contents
    }
    beside = tree.read(sidecars.values(), limits.DOCUMENT_BYTES)
    for path in filter(contents.__contains__, paths):
        try:
            text = documents.text_of(contents[path])
            # A saved chat is a conversation, which may be off the record or erased.
            if not is_saved_chat(path, text):
                parts += documents.parts_of(path, text, beside.get(sidecars.get(path, ""), b""))
        except InvalidInput as error:
            problems.append(Problem(path, str(error)))
    return parts, set(contents), problems
