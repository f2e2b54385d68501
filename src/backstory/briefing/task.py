"""What bears on a task. The surer it is, the more it says: nothing, a line or a digest.

The hooks, `brief --task` and `get_briefing` all ask here.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from backstory.briefing.code import TouchedFile, symbols_of
from backstory.briefing.leads import (
    Lead,
    add_holders,
    later_lead,
    leads_in,
    may_be_given,
    names_code,
)
from backstory.briefing.memories import Evidence, Known, Memory, Shortlisted
from backstory.briefing.quoting import (
    came_to_nothing,
    digest_of_lead,
    ending_of,
    line_of_lead,
    was_decided,
)
from backstory.checkout.symbols import paths_named, symbols_named
from backstory.context import Context
from backstory.embedding.embedded_store import EmbeddedStore
from backstory.model import STANDING_FACT_TYPES, SURE, Filter
from backstory.search import engine
from backstory.search.outcome import Request
from backstory.status.standing import standing_about
from backstory.status.status import status_of
from backstory.team import read_both
from backstory.text.prompts import is_routine, query_of, subject_of
from backstory.text.query import parse_query
from backstory.text.words import STOP_WORDS, words_of

# For all that is said about one task. A prompt leaves some of it for the files that follow.
TASK_CHARACTERS = 4_000
_PROMPT_CHARACTERS = 3_300
_DIGEST_CHARACTERS = 2_600
_MOST_MEMORIES = 3
# From this confidence, the best lead is worth a line. A task that is spelled out needs less,
# since confidence says whether a question is answered, and a task asks none.
_MAY_MATTER, _MAY_MATTER_IF_LONG, _LONG_TASK_WORDS = 0.5, 0.2, 10
# In merit: how far a lead must be ahead of other subjects, or less if the person corrected the
# agent there, and how near the runners-up must come to get a line.
_STANDS_OUT, _STANDS_OUT_IF_DECIDED = 0.12, 0.04
_RUNNERS_UP = (0.15, 0.06)
_CLOSE = 0.1
_SHORTLISTED = 0.2
# What holding all of a task's names is worth in score, and the share that makes a strong link.
_FOR_NAMES, _MOST_NAMES = 0.1, 0.5
# The cosine from which two leads are on one subject.
_SAME_SUBJECT = 0.7
_ACRONYM = re.compile(r"\b[A-Z]{3,6}\b")
# The share of a prompt's words that a copy of it holds, and of the copy's that the prompt holds.
_COPIED = 0.85
_PASTED_WORDS = 40
# Code that defines no more than this is about each of them.
_FEW_SYMBOLS = 6
# A file that more conversations and commits than this have touched says little.
_SELDOM_TOUCHED = 8
_LEADS_COMPARED = 4
# Among the settled keys, until the next task.
_CONFIRMED = "task confirmed by a file"


@dataclass(frozen=True)
class Task:
    """Without `text`, it is the task in hand, which `Known` describes."""

    text: str = ""
    files: Sequence[TouchedFile] = ()
    room: int = TASK_CHARACTERS


class Recalled(NamedTuple):
    memories: list[Memory]
    shortlist: list[Shortlisted]
    # What need not be given, or looked up, again.
    settled: list[str]
    # Why nothing is given, if so. It quotes no text.
    reason: str
    # Whether the prompt goes on with the subject of the one before.
    is_same_task: bool = False
    shortfalls: Sequence[str] = ()


def recall(context: Context, where: Filter, task: Task, known: Known) -> Recalled:
    return _Recall(context, where, task, known).run()


class _Recall:
    def __init__(self, context: Context, where: Filter, task: Task, known: Known) -> None:
        self._context = context
        self._where = replace(where, not_thread=known.thread, without_tool_output=True)
        self._task = task
        self._known = known
        repository = context.projects.repository
        self._root = Path(repository.root if repository else context.projects.folder)
        self._leads: dict[str, Lead] = {}
        self._memories: dict[str, Memory] = {}
        self._settled: list[str] = []
        self._room = task.room
        self._is_same_task = False
        self._shortfalls: list[str] = []

    def run(self) -> Recalled:
        task, reason = self._task, "There is nothing new about the file."
        if task.text:
            reserved = 0 if task.files else max(0, task.room - _PROMPT_CHARACTERS)
            self._room -= reserved
            reason = self._from_prompt()
            self._room += reserved
        else:
            self._leads = self._leads_of(self._known.shortlist)
            self._room -= self._known.spent
            self._from_shortlist()
        for file in task.files:
            self._from_file(file)
        sizes = {key: "line" if one.is_line else "digest" for key, one in self._memories.items()}
        shortlist = [
            Shortlisted(lead.journal.source, lead.entry.id, lead.behind, sizes.get(key, "none"))
            for key, lead in self._leads.items()
            if lead.behind is not None and (lead.behind <= _SHORTLISTED or key in sizes)
        ]
        memories = list(self._memories.values())
        return Recalled(
            memories, shortlist, self._settled, reason, self._is_same_task, self._shortfalls
        )

    def _from_prompt(self) -> str:
        """Returns the reason to give if it finds nothing."""
        text = self._task.text
        if not (query := query_of(text)):
            return "The prompt has no subject."
        request = Request(query=parse_query(query))
        outcome = engine.find(self._context, request, self._where)
        self._shortfalls = outcome.shortfalls
        if not outcome.question:
            return "The prompt could not be searched for by its meaning."
        leads = leads_in(outcome)
        if is_routine(text):
            for lead in leads.values():
                if _is_standing(lead) and _is_sure(lead):
                    self._give(lead)
            return "The prompt is routine, and no standing decision bears on it."
        paths = paths_named(text, (), str(self._root))
        names = [*symbols_named(text, paths), *(p for p in paths if "." in p.rpartition("/")[2])]
        names += _ACRONYM.findall(query) if not query.isupper() else ()
        self._add_holders(leads, list(dict.fromkeys(names)))
        ranked = [lead for lead in leads.values() if self._may_give(lead)]
        ranked.sort(key=_merit, reverse=True)
        if copies := [lead for lead in ranked[:_LEADS_COMPARED] if self._is_copy(lead)]:
            ranked = [lead for lead in ranked if lead not in copies]
            if len(text.split()) < _PASTED_WORDS:
                ranked = [lead for lead in ranked if _is_standing(lead)]
        self._leads = {lead.key: lead for lead in ranked}
        if not ranked:
            return "The prompt only repeats an earlier one." if copies else "Nothing matched."
        earlier = [
            one for one in self._known.shortlist if one.behind <= _CLOSE or one.size != "none"
        ]
        self._is_same_task = ranked[0].key in self._leads_of(earlier)
        self._room -= self._known.spent * self._is_same_task
        is_long = len(subject_of(query)) >= _LONG_TASK_WORDS
        confidence = max(lead.evidence.confidence or 0 for lead in ranked)
        may_matter = confidence >= (_MAY_MATTER_IF_LONG if is_long else _MAY_MATTER)
        self._choose(ranked, confidence, may_matter)
        if self._is_same_task:
            return "The prompt goes on with the same task."
        if may_matter:
            return "The agent has what matched."
        return f"No match was sure enough: the best had a confidence of {confidence:.2f}."

    def _choose(self, ranked: list[Lead], confidence: float, may_matter: bool) -> None:
        best, others = ranked[0], ranked[1:]
        partner = next((one for one in others[:_LEADS_COMPARED] if _same_subject(best, one)), None)
        ahead = _merit(best) - max(
            (_merit(one) for one in others if one is not partner), default=-1
        )
        is_answered = round(confidence, 2) >= SURE
        is_strong = best.behind is not None and (
            (best.name_share >= _MOST_NAMES and best.behind <= _CLOSE)
            or (is_answered and ahead >= _STANDS_OUT)
            or (confidence >= _MAY_MATTER and ahead >= _STANDS_OUT_IF_DECIDED and was_decided(best))
        )
        if (is_strong and not came_to_nothing(best)) or (not best.entry.thread and _is_sure(best)):
            self._give_with_later_word(best, partner)
        for lead in ranked:
            if lead.entry.content_type != "commit" and not lead.entry.thread and _is_sure(lead):
                self._give(lead)
        if self._is_same_task:
            return
        # Later in a session, the agent has more of its own to go by.
        if self._known.shortlist:
            if is_answered and ahead >= _STANDS_OUT_IF_DECIDED:
                self._give_with_later_word(best, None, as_line=True)
            return
        if (may_matter or best.evidence.names) and best.key not in self._memories:
            # Work that was broken off has no outcome to tell, so the next lead takes its place.
            close = (one for one in ranked if _merit(best) - _merit(one) <= _CLOSE)
            if first := next(filter(line_of_lead, close), None):
                self._give_with_later_word(first, None, as_line=True)
        for lead, most in zip(others, _RUNNERS_UP, strict=False):
            is_linked = lead.evidence.names and lead.behind is not None
            if is_linked or (is_answered and _merit(best) - _merit(lead) <= most):
                self._give(lead, as_line=True)

    def _give_with_later_word(
        self, lead: Lead, partner: Lead | None, *, as_line: bool = False
    ) -> None:
        """Of two on one subject the later leads, since it may have changed the decision."""
        if as_line and lead.key in self._memories:
            return
        if not (partner and partner.entry.timestamp > lead.entry.timestamp):
            found = later_lead(lead, ending_of(lead), self._where)
            partner = (found and self._leads.get(found.key, found)) or partner
        is_fit = partner and self._may_give(partner) and not came_to_nothing(partner)
        if not partner or not is_fit or self._is_copy(partner):
            self._give(lead, as_line=as_line)
            return
        earlier, later = sorted((lead, partner), key=lambda one: one.entry.timestamp)
        first = self._give(later, as_line=as_line, share=0.55) or self._memories.get(later.key)
        is_wanted = not first or earlier is lead or was_decided(earlier)
        self._give(earlier, as_line=as_line or not is_wanted, revisited_by=first)

    def _from_shortlist(self) -> None:
        """For a subagent: what its parent was told of the task."""
        for one in () if self._task.files else self._known.shortlist:
            for lead in self._leads_of([one]).values() if one.size != "none" else ():
                self._give(lead, as_line=one.size == "line")

    def _from_file(self, file: TouchedFile) -> None:
        where = replace(self._where, not_thread=None)
        for journal, entry in standing_about(self._context, where, file.path):
            self._give(Lead(journal, [entry], evidence=Evidence(files=[file.path])), share=0.3)
        symbols = symbols_of(self._root, file)
        close = {key: replace(lead, evidence=Evidence()) for key, lead in self._leads.items()}
        if len(symbols) <= _FEW_SYMBOLS:
            self._add_holders(close, symbols)
            named = [lead for lead in close.values() if lead.evidence.names]
            new = [lead for lead in named if f"{lead.key} digest" not in self._known.given]
            decided = [lead for lead in new if lead.behind is not None or was_decided(lead)]
            decided.sort(key=_merit, reverse=True)
            for lead in decided:
                lead.evidence.files = [file.path]
            if decided:
                self._give_with_later_word(decided[0], next(iter(decided[1:]), None))
        # A shared file only confirms what the prompt had found, and does so once a task.
        found = [lead for lead in close.values() if lead.behind is not None]
        if found and not self._memories.keys() - self._leads.keys():
            self._confirm(found, file, symbols)

    def _confirm(self, leads: list[Lead], file: TouchedFile, symbols: list[str]) -> None:
        touched = {
            journal: journal.store.conversations.touching(file.path, self._where)
            for journal in {lead.journal for lead in leads}
        }
        for lead in sorted(leads, key=_merit, reverse=True)[: 2 * _LEADS_COMPARED]:
            units = touched[lead.journal]
            if (lead.entry.thread or lead.entry.id) not in units or len(units) > _SELDOM_TOUCHED:
                continue
            text = "\n".join(entry.text for entry in lead.matches)
            names = [name for name in symbols if names_code(text, name)]
            lead.evidence = Evidence(names=names[:_FEW_SYMBOLS], files=[file.path])
            is_reasoned = lead.entry.content_type == "commit" and was_decided(lead)
            if is_reasoned and self._give(lead):
                return
            is_first = _CONFIRMED not in self._known.given and _CONFIRMED not in self._settled
            if is_first and self._give(lead, as_line=True):
                self._settled.append(_CONFIRMED)

    def _give(
        self,
        lead: Lead,
        *,
        as_line: bool = False,
        share: float = 1.0,
        revisited_by: Memory | None = None,
    ) -> Memory | None:
        """None if the agent has it, it does not hold here, or there is no room."""
        mention, said = f"{lead.key} mentioned", self._memories.get(lead.key)
        if len(self._memories) >= _MOST_MEMORIES + bool(self._task.text and self._task.files):
            return None
        if said and (as_line or not said.is_line):
            return None
        if not self._may_give(lead) or (as_line and mention in self._known.given):
            return None
        if as_line:
            quotes = line_of_lead(lead)
        else:
            room = min(int(share * self._room), self._room - 200, _DIGEST_CHARACTERS)
            quotes = digest_of_lead(lead, room)
        source, known = lead.journal.source, self._known
        # The others lead up to the last quotation, and must not stand without it.
        if not quotes or known.has(source, quotes[-1].entry, or_has_read=True):
            return None
        quotes = [quote for quote in quotes if not known.has(source, quote.entry)]
        (status,) = status_of(self._context, [lead.entry])
        memory = Memory(lead.entry, source, quotes, lead.evidence, as_line, status)
        memory.revisited_by = revisited_by.quotes[0].entry.id if revisited_by else None
        if status.mismatch or len(memory.text) + 2 > self._room:
            return None
        self._room -= len(memory.text) + 2
        self._memories[lead.key] = memory
        self._settled += [mention] if as_line else [mention, f"{lead.key} digest", *memory.keys]
        return memory

    def _may_give(self, lead: Lead) -> bool:
        return self._known.lacks(lead.entry) and may_be_given(lead.entry)

    def _is_copy(self, lead: Lead) -> bool:
        """Whether it is this prompt over again, or the session in which this plan was written."""
        text = self._task.text
        is_pasted = len(text.split()) >= _PASTED_WORDS
        # A question that was answered once need not be worked out again.
        if not text or not lead.entry.thread or ("?" in text and not is_pasted):
            return False
        own = _telling(text)
        for entry in self._prompts_and_plans(lead):
            shared = len(own & (words := _telling(entry)))
            if shared >= _COPIED * (len(own) if is_pasted else max(len(own), len(words))):
                return True
        return False

    def _prompts_and_plans(self, lead: Lead) -> Iterator[str]:
        store = lead.journal.store
        yield from (entry.text for entry in lead.matches)
        if lead.hit and lead.hit.exchange and lead.hit.exchange.prompt:
            yield lead.hit.exchange.prompt.text
        if plan := store.entries.get(store.conversations.last_plan(lead.entry) or 0):
            yield plan.text

    def _add_holders(self, leads: dict[str, Lead], names: Sequence[str]) -> None:
        def add(journal: EmbeddedStore, where: Filter) -> None:
            add_holders(leads, journal, where, names)

        read_both(self._context.personal, self._context.team, self._where, add)

    def _leads_of(self, shortlist: Sequence[Shortlisted]) -> dict[str, Lead]:
        """Those that still pass the filter, since an entry may have been deleted meanwhile."""

        def read(journal: EmbeddedStore, where: Filter) -> list[Lead]:
            behind = {one.entry_id: one.behind for one in shortlist if one.source == journal.source}
            entries = journal.store.entries
            found = entries.get_many(entries.passing(list(behind), where)) if behind else {}
            return [Lead(journal, [entry], behind[entry.id]) for entry in found.values()]

        context = self._context
        found = read_both(context.personal, context.team, self._where, read).results
        return {lead.key: lead for leads in found for lead in leads}


def _merit(lead: Lead) -> float:
    behind = _SHORTLISTED if lead.behind is None else lead.behind
    return _FOR_NAMES * min(lead.name_share, 1) - behind


def _is_sure(lead: Lead) -> bool:
    return round(lead.evidence.confidence or 0, 2) >= SURE


def _is_standing(lead: Lead) -> bool:
    return not lead.entry.thread and lead.entry.entry_type in STANDING_FACT_TYPES


def _telling(text: str) -> set[str]:
    return set(words_of(text)) - STOP_WORDS


def _same_subject(one: Lead, other: Lead) -> bool:
    first, second = (
        lead.journal.mean_vectors([[entry.id for entry in lead.matches]])[0]
        for lead in (one, other)
    )
    if first is None or second is None or not other.entry.thread:
        return False
    return bool(first @ second >= _SAME_SUBJECT)
