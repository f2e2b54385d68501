"""What the journal holds against a change: standing decisions, and the person's objections."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from backstory.checkout.deadline import Deadline
from backstory.checkout.edits import code_tokens, held_in, runs_of
from backstory.context import Context
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.model import OUTPUT_TYPES, STANDING_FACT_TYPES, Entry, Filter
from backstory.status.drift import checkout_of
from backstory.status.standing import standing_about
from backstory.status.status import Status, status_of
from backstory.store import Store
from backstory.store.database import WordGroup
from backstory.team import each_once, read_both
from backstory.text.prompts import is_objection, own_words
from backstory.text.times import seconds_of
from backstory.text.words import stem
from backstory.why.ties import is_edit
from backstory.why.wording import ChangeWords, Mention, Statement, changed_lines

OBJECTION, DECISION, WITHDRAWN = "objection", "decision", "withdrawn"
# Entries are found by a change's rarest words, and then read.
_WORDS, _COMMON, _CANDIDATES, _EDITS = 100, 2_000, 200, 50
# For an agent's edit to be like a change: the share of the smaller that is in the other.
_ALIKE, _LEAST_RUNS = 0.6, 3
_TURNS_AHEAD = 60
_SECONDS_TO_WRITE = 120
# An objection that turns down all that was done, as opposed to correcting a part.
_REFUSAL = re.compile(
    r"""^\W*(?:no(?!\ +\w)|nope|stop|wrong|refused)\b|\b(?:revert|undo|roll\ (?:\w+\ )?back)\b
      | \b(?:don['’]?t|do\ not|never)\ (?:do|want|like)\b|\bnot\ what\b|\b(?:is|['’]s)\ wrong\b
      | \b(?:take|put|change)\ (?:it|that|this)\ (?:out|back)\b|\bremove\ (?:it|that|this)\b""",
    re.IGNORECASE | re.VERBOSE,
)
_OLD_TEXT = re.compile(r"^old_?\w+: (.*?)(?=^new_?\w+: |\Z)", re.M | re.S | re.I)
_NEW_TEXT = re.compile(r"^(?:new_?\w+|content|file_text): (.*)", re.M | re.S | re.I)


class Objection(NamedTuple):
    kind: str
    entry: Entry
    source: str
    status: Status
    path: str
    mention: Mention


class Objections:
    def __init__(
        self, context: Context, where: Filter, changes: Sequence[ChangeWords], deadline: Deadline
    ) -> None:
        self._context, self._where, self._deadline = context, where, deadline
        self._store, self._changes = context.personal.store, changes

    def in_notes(self) -> Iterator[Objection]:
        context, where = self._context, replace(self._where, content_types=("note", "doc"))

        def holding(journal: EmbeddedStore, where: Filter) -> list[tuple[EmbeddedStore, Entry]]:
            notes = replace(where, content_types=("note",))
            records = replace(where, content_types=("doc",), entry_types=("project_decision",))
            return [(journal, one) for one in self._holding(journal.store, notes, records)]

        found = read_both(context.personal, context.team, where, holding).results
        anywhere = each_once(chain(*found), lambda pair: (pair[1].uuid, pair[0].source))
        statements: dict[tuple[str, int], Statement] = {}
        for words in self._changes:
            self._deadline.left()
            path = words.change.old_path or words.change.path
            of_file = standing_about(context, where, path)
            for place, (journal, entry) in enumerate([*of_file, *anywhere]):
                is_bound = place < len(of_file)
                key = (journal.source, entry.id)
                said = statements.setdefault(key, Statement(entry.text, entry.files))
                is_of_file = is_bound or said.names(path)
                # One that is filed under other files is about those.
                if entry.content_type == "note" and entry.files and not is_of_file:
                    continue
                mention = words.banned_by(said, is_of_file=is_of_file)
                if is_bound or entry.entry_type in STANDING_FACT_TYPES:
                    mention = mention or words.named_by(said, is_of_file=is_of_file)
                if (
                    mention
                    and (status := status_of(context, [entry], check_code=False)[0]).is_current
                ):
                    yield Objection(
                        DECISION, entry, journal.source, status, words.change.path, mention
                    )

    def in_conversations(self) -> Iterator[Objection]:
        source = self._context.personal.source
        turns = self._holding(self._store, replace(self._where, content_types=("message",)))
        objections = [(turn, said) for turn in turns if (said := _objection_in(turn))]
        for words in self._changes:
            self._deadline.left()
            path = words.change.path
            found = [*self._after_edits(words)]
            for turn, said in objections:
                if mention := words.banned_by(said, is_of_file=said.names(path)):
                    found.append((OBJECTION, turn, mention))
            for kind, turn, mention in found:
                yield Objection(kind, turn, source, Status.stored(turn), path, mention)

    def _holding(self, store: Store, *filters: Filter) -> list[Entry]:
        """The entries that share the most of the changes' rarer words, in any form."""
        stems = sorted({stem(word) for change in self._changes for word in change.words})
        counts = store.vocabulary.counts(stems) if stems else {}
        counts |= {word: count for _, word, count in store.vocabulary.with_stems(stems or [""])}
        rarest = sorted((count, word) for word, count in counts.items() if 0 < count <= _COMMON)
        groups = [WordGroup((word,), 1, count) for count, word in rarest[:_WORDS]]
        found = (store.finder.by_words([], groups, one, _CANDIDATES) for one in filters if groups)
        return list(store.entries.get_many([*chain(*found)]).values())

    def _after_edits(self, words: ChangeWords) -> Iterator[tuple[str, Entry, Mention]]:
        """What the person said right after an agent edited the file, or that they rewound it."""
        change = words.change
        where = replace(
            self._where, content_types=OUTPUT_TYPES, file=change.old_path or change.path
        )
        edits = [*filter(is_edit, self._store.entries.newest(where, _EDITS))]
        for edit in edits:
            hunk = _hunk_like(words, edit)
            lines = changed_lines(change, hunk) if hunk is not None else []
            like = Mention(lines[0], set(), is_ban=True) if lines else None
            if Status.stored(edit).is_withdrawn:
                yield from [(WITHDRAWN, edit, like)] if like else ()
            elif (answer := self._answer_to(edit)) and (said := _objection_in(answer)):
                mention = words.banned_by(said, is_of_file=bool(like))
                if like and _REFUSAL.search(said.text) and not self._is_amended(edits[0], answer):
                    mention = mention or like
                yield from [(OBJECTION, answer, mention)] if mention else ()

    def _answer_to(self, edit: Entry) -> Entry | None:
        _, after = self._store.conversations.around(edit.id, _TURNS_AHEAD, spoken=True)
        turns = self._store.entries.get_many(after)
        return next((turns[n] for n in after if n in turns and turns[n].role == "user"), None)

    def _is_amended(self, latest: Entry, objection: Entry) -> bool:
        """Whether the file is as the agent left it in answer to the objection."""
        ends = self._store.conversations.exchanges([latest.id]).get(latest.id)
        if not (ends and ends[0] == objection.id and latest.files):
            return False
        written = checkout_of(self._context).worktree.last_change(latest.files[0])
        return abs(written - seconds_of(latest.timestamp)) < _SECONDS_TO_WRITE


def _objection_in(turn: Entry) -> Statement | None:
    """The person's own words, if they object. A subagent's prompt is an agent's."""
    metadata = turn.metadata or {}
    if turn.role != "user" or metadata.get("parent_thread") or metadata.get("withdrawn"):
        return None
    text = own_words(turn.content)
    return Statement(text, turn.files) if is_objection(text) or _REFUSAL.search(text) else None


def _hunk_like(words: ChangeWords, edit: Entry) -> int | None:
    """The hunk that writes what an agent's edit wrote. Only the start of a long edit is stored."""
    change, text = words.change, edit.content.rpartition("\n\n")[0] or edit.content
    if new := _NEW_TEXT.search(text):
        sides = ["\n".join(_OLD_TEXT.findall(text)).split("\n"), new[1].split("\n")]
    else:
        sides = [re.findall(rf"^[ {sign}](.*)", text, re.MULTILINE) for sign in "-+"]
    before, after = (runs_of(code_tokens(change.path, lines)) for lines in sides)
    wrote = Counter({run: count for run, count in (after - before).items() if all(run)})
    for place, one in enumerate(change.edits):
        least = max(_LEAST_RUNS, _ALIKE * min(wrote.total(), one.gained.total()))
        if wrote.keys() & one.gained.keys() and held_in(wrote, one.gained) >= least:
            return place
    return None
