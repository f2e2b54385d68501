"""Any sequence of calls leaves the journal as it leaves a few dictionaries."""

import copy
from contextlib import nullcontext
from dataclasses import dataclass, field

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from support.journals import add, ids

from backstory import Journal
from backstory.errors import EditConflict, InvalidInput, NotFound

WORDS = ("walrus", "ledger", "queue", "größe")
TAGS = ("bug", "ops", "a b")
contents = st.lists(st.sampled_from(WORDS), min_size=1, max_size=3).map(" ".join)
tag_sets = st.frozensets(st.sampled_from(TAGS))
picks = st.integers(0, 5)


@dataclass(frozen=True)
class State:
    content: str
    tags: frozenset
    is_deleted: bool = False


@dataclass
class Modelled:
    versions: list[State]
    undoable: list[State] = field(default_factory=list)
    links: set[int] = field(default_factory=set)

    @property
    def now(self):
        return self.versions[-1]

    def change(self, **values):
        if (state := State(**vars(self.now) | values)) != self.now:
            self.undoable.append(self.now)
            self.versions.append(state)


class Machine(RuleBasedStateMachine):
    def __init__(self, location, empty_backup):
        super().__init__()
        # Calls take turns between two, so that each must notice what the other did.
        self.journal, self.other = Journal(location), Journal(location)
        self.journal.restore(empty_backup, confirm=True)
        self.model, self.given_out, self.saved = {}, [], None

    def teardown(self):
        try:
            assert self.journal.doctor()["success"]
        finally:
            self.journal.close()
            self.other.close()

    def chosen(self, pick):
        """Any id ever given out, so some are of entries that are gone."""
        entry_id = self.given_out[-1 - pick % len(self.given_out)]
        return entry_id, self.model.get(entry_id)

    def live(self):
        return {i: entry.now for i, entry in self.model.items() if not entry.now.is_deleted}

    def needing(self, *entry_ids):
        return nullcontext() if self.live().keys() >= {*entry_ids} else pytest.raises(NotFound)

    @initialize(content=contents, tags=tag_sets)
    def begin(self, content, tags):
        self.add(content, tags)

    @rule(content=contents, tags=tag_sets)
    def add(self, content, tags):
        entry_id = add(self.journal, content, tags=sorted(tags))
        assert entry_id > max(self.given_out, default=0)
        self.given_out.append(entry_id)
        self.model[entry_id] = Modelled([State(content, tags)])

    @rule(pick=picks, content=contents, tags=tag_sets)
    def edit(self, pick, content, tags):
        entry_id, entry = self.chosen(pick)
        with self.needing(entry_id):
            self.journal.update(entry_id, content=content, tags=sorted(tags))
            entry.change(content=content, tags=tags)

    @rule(pick=picks)
    def edit_from_an_outdated_version(self, pick):
        entry_id, entry = self.chosen(pick)
        if entry_id in self.live() and len(entry.versions) > 1:
            with pytest.raises(EditConflict):
                self.journal.update(entry_id, content="lost", expected_version=1)

    @rule(pick=picks)
    def delete(self, pick):
        entry_id, entry = self.chosen(pick)
        with self.needing(entry_id):
            self.journal.delete(entry_id)
            entry.change(is_deleted=True)

    @rule(pick=picks)
    def undelete(self, pick):
        entry_id, entry = self.chosen(pick)
        is_possible = entry and entry.now.is_deleted
        with nullcontext() if is_possible else pytest.raises(InvalidInput if entry else NotFound):
            self.journal.undelete(entry_id)
            entry.change(is_deleted=False)

    @rule(pick=picks)
    def undo(self, pick):
        entry_id, entry = self.chosen(pick)
        with nullcontext() if entry and entry.undoable else pytest.raises(NotFound):
            self.journal.undo(entry_id)
            entry.versions.append(entry.undoable.pop())

    @rule(pick=picks)
    def purge(self, pick):
        entry_id, entry = self.chosen(pick)
        with nullcontext() if entry else pytest.raises(NotFound):
            self.journal.delete(entry_id, permanent=True)
        self.model.pop(entry_id, None)
        for other in self.model.values():
            other.links.discard(entry_id)

    @rule(one=picks, other=picks)
    def link(self, one, other):
        (start, entry), (end, _) = self.chosen(one), self.chosen(other)
        if start != end:
            with self.needing(start, end):
                self.journal.link(start, end)
                entry.links.add(end)

    @precondition(lambda self: not self.saved)
    @rule()
    def back_up(self):
        self.saved = (self.journal.backup()["filename"], copy.deepcopy(self.model))

    @precondition(lambda self: self.saved)
    @rule()
    def restore(self):
        (filename, self.model), self.saved = self.saved, None
        self.journal.restore(filename, confirm=True)

    @rule(word=st.sampled_from(WORDS), tag=st.sampled_from(TAGS))
    def search(self, word, tag):
        live = self.live()
        found = self.journal.search(word, mode="fts", limit=100)
        assert sorted(ids(found)) == [i for i in live if word in live[i].content]
        near = self.journal.search(
            word, mode="semantic", similarity_threshold=0, tags=[tag], limit=99
        )
        assert sorted(ids(near)) == [i for i in live if tag in live[i].tags]

    @rule(pick=picks)
    def read(self, pick):
        (entry_id, entry), live = self.chosen(pick), self.live()
        with nullcontext() if entry else pytest.raises(NotFound):
            versions = self.journal.history(entry_id)["versions"]
            assert [one["content"] for one in versions] == [one.content for one in entry.versions]
        with self.needing(entry_id):
            links = self.journal.get(entry_id)["relationships"]
            ends = {link["toEntryId"] for link in links if link["fromEntryId"] == entry_id}
            assert ends & live.keys() == entry.links & live.keys()

    @invariant()
    def both_list_the_live_entries(self):
        self.journal, self.other = self.other, self.journal
        listed = self.journal.recent(100)["entries"]
        states = {one["id"]: State(one["content"], frozenset(one["tags"])) for one in listed}
        assert states == self.live()


def test_the_journal_behaves_like_its_model(location):
    with Journal(location) as journal:
        empty = journal.backup()["filename"]
    chosen = settings(max_examples=8, stateful_step_count=40)
    run_state_machine_as_test(lambda: Machine(location, empty), settings=chosen)
