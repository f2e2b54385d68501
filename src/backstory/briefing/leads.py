"""The conversations, commits, notes and records that may bear on a task, with the evidence."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from backstory.briefing.memories import Evidence
from backstory.conversations.turns import Exchange
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.hook_files import digest_of
from backstory.model import UNINJECTED_TYPES, Entry, Filter
from backstory.search.corpus import Corpus, Scope, read_entries, unit_of
from backstory.search.keywords import strict_matches
from backstory.search.later import taking_up
from backstory.search.outcome import Hit, Outcome, Ranked
from backstory.search.terms import look_up
from backstory.status.status import Status
from backstory.text.query import Unit

# A name is rare if no more conversations, commits and notes than this hold it.
RARE = 3
# More entries than this hold no rare name. Tool output counts, so it is far above `RARE`.
_MOST_ENTRIES = 150
_ENTRIES_READ = 40
_NAMES_LOOKED_UP = 6
# The turns that score this near to a conversation's best one show where its subject is.
_NEARLY_AS_GOOD = 0.1
_MOST_MATCHES = 4
_MOST_LEADS = 12
# A lead's merit, from its best entry's score and cosine and the share of the task's words that
# its best few entries hold together. Chosen from a coarse grid; see docs/benchmarks.md.
_FOR_SCORE, _FOR_COSINE, _FOR_WORDS = 0.5, 0.25, 0.25
_TURNS_COMBINED = 5
_SPELLED_AS_CODE = re.compile(r"[_\d./-]|[A-Za-z][A-Z]")


@dataclass(eq=False)
class Lead:
    journal: EmbeddedStore
    # Its entries that matched, the best first.
    matches: list[Entry]
    # How far its merit is under the best lead's. None if search did not find it.
    behind: float | None = None
    evidence: Evidence = field(default_factory=Evidence)
    # The share, by rarity, that it holds of the task's names.
    name_share: float = 0.0
    hit: Hit | None = None
    # Of the stems of the task's words.
    weights: Mapping[str, float] = field(default_factory=dict)
    # Those of a conversation that are on the subject, once they have been read.
    exchanges: list[Exchange] | None = None

    @property
    def entry(self) -> Entry:
        return self.matches[0]

    @property
    def key(self) -> str:
        return unit_key(self.journal.source, self.entry)


def unit_key(source: str, entry: Entry) -> str:
    """The same for all turns of a conversation, its subagents' too."""
    thread = parent_of(entry) or entry.thread
    return f"conversation:{digest_of(thread)}" if thread else f"{source}:{entry.id}"


def parent_of(entry: Entry) -> str | None:
    parent = (entry.metadata or {}).get("parent_thread")
    return parent if isinstance(parent, str) else None


def may_be_given(entry: Entry) -> bool:
    """A rejected record reads like a decision, and a withdrawn turn like an answer."""
    return entry.content_type not in UNINJECTED_TYPES and Status.stored(entry).is_current


def leads_in(outcome: Outcome) -> dict[str, Lead]:
    """The best first. A conversation is judged whole, since each turn holds part of a task."""
    groups: dict[object, list[Ranked]] = {}
    for ranked in outcome.pool:
        groups.setdefault(unit_of(ranked.candidate), []).append(ranked)
    terms = outcome.question.scored_terms if outcome.question else []
    rarities = np.array([term.weight for term in terms])

    def merit(group: list[Ranked]) -> float:
        held = np.any([ranked.held for ranked in group[:_TURNS_COMBINED]], axis=0)
        coverage = float(held @ rarities) / max(rarities.sum(), 1e-6)
        cosine = max(ranked.candidate.cosine for ranked in group)
        return float(_FOR_SCORE * group[0].score + _FOR_COSINE * cosine + _FOR_WORDS * coverage)

    merits = sorted(((merit(group), group) for group in groups.values()), key=lambda m: -m[0])
    del merits[_MOST_LEADS:]
    near = [[r.candidate for r in g if r.score >= g[0].score - _NEARLY_AS_GOOD] for _, g in merits]
    read_entries(one for candidates in near for one in candidates[: 2 * _MOST_MATCHES])
    hits = {hit.candidate: hit for hit in outcome.hits if hit.match != "weak"}
    leads: dict[str, Lead] = {}
    weights = outcome.stem_weights
    for (value, group), candidates in zip(merits, near, strict=True):
        found = [(one, one.entry) for one in candidates if one.entry and may_be_given(one.entry)]
        # What a subagent found is summed up by the conversation that asked for it.
        found.sort(key=lambda pair: bool(parent_of(pair[1])))
        # Where the conversation corrected itself, the correction stands for it.
        revised = hits[found[0][0]].revisited_by if found and found[0][0] in hits else None
        if revised and revised.entry and unit_of(revised) == unit_of(found[0][0]):
            found.insert(0, (revised, revised.entry))
        if found:
            own = [hits[r.candidate].confidence or 0 for r in group if r.candidate in hits]
            best, matches = found[0][0], [entry for _, entry in found[:_MOST_MATCHES]]
            evidence = Evidence(max(own, default=0.0))
            lead = Lead(best.scope.embedded_store, matches, merits[0][0] - value, evidence)
            lead.hit, lead.weights = hits.get(best), weights
            leads[lead.key] = lead
    return leads


def later_lead(lead: Lead, ending: Entry, where: Filter) -> Lead | None:
    """The conversation, commit or note that came back to this one's subject, if any did."""
    later = lead.hit.revisited_by if lead.hit else None
    found = [later] if later and unit_of(later) != lead.entry.thread else []
    if not found and lead.entry.thread:
        found = taking_up(lead.journal, ending, where)
    read_entries(found)
    entries = [one.entry for one in found if one.entry and may_be_given(one.entry)]
    return (
        Lead(found[0].scope.embedded_store, entries[:_MOST_MATCHES], weights=lead.weights)
        if entries
        else None
    )


def add_holders(
    leads: dict[str, Lead], journal: EmbeddedStore, where: Filter, names: Sequence[str]
) -> None:
    """Note which leads hold the rare ones of these names, and add any others that do."""
    if not names:
        return
    corpus = Corpus([Scope(journal, replace(where, without_tool_output=True), None)])
    terms = [one for one in look_up(corpus, [Unit("literal", n) for n in names]) if one.entries]
    total = sum(term.weight for term in terms)
    rarest = sorted(terms, key=lambda term: term.entries)[:_NAMES_LOOKED_UP]
    for term in (term for term in rarest if term.entries <= _MOST_ENTRIES):
        found = [hit.candidate for hit in strict_matches(corpus, [term], _ENTRIES_READ)]
        read_entries(found)
        holders: dict[str, list[Entry]] = {}
        for entry in (one.entry for one in found if one.entry and may_be_given(one.entry)):
            holders.setdefault(unit_key(journal.source, entry), []).append(entry)
        is_plain = not _SPELLED_AS_CODE.search(term.unit.text)
        naming = {
            key: named
            for key, entries in holders.items()
            if (named := [entry for entry in entries if _names(entry, term.unit.text)])
        }
        if len(naming if is_plain else holders) <= RARE and len(found) < _ENTRIES_READ:
            for key, entries in naming.items():
                lead = leads.setdefault(key, Lead(journal, entries[:_MOST_MATCHES]))
                lead.evidence.names.append(term.unit.text)
                lead.name_share += term.weight / total


def _names(entry: Entry, name: str) -> bool:
    """Acronyms turn up in any log, so one links two tasks only as the person's own word."""
    is_acronym = name.isalpha() and name.isupper()
    return names_code(entry.text, name) and (not is_acronym or entry.role == "user")


def names_code(text: str, name: str) -> bool:
    """A name that is also an ordinary word, such as `bucket`, must be written as code."""
    word = re.escape(name)
    if _SPELLED_AS_CODE.search(name):
        return name in text and bool(re.search(rf"(?<!\w){word}(?!\w)", text))
    return name in text and bool(re.search(rf"`{word}`|(?<!\w){word}\(", text))
