"""Choosing the memories that are worth an agent's attention unasked."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from backstory.agents.hook_events import HookInput, Moment
from backstory.agents.instructions import loaded_anyway
from backstory.hook_files import digest_of
from backstory.hooks import prompts
from backstory.hooks.framing import PREAMBLE, Memory, Quote, framed, key_of, quoted
from backstory.hooks.hooks import BRIEFED, Answer
from backstory.hooks.moments import FAILURE, FILE, PROMPT, START
from backstory.hooks.session import Session
from backstory.journal import Journal
from backstory.journal.host import Host
from backstory.model import UNINJECTED_TYPES, Reply
from backstory.text.prompts import own_words, query_of, subject_of

# A wrong memory costs more when nobody asked for one.
CONFIDENT = 0.75
MOST_MEMORIES = 3
# An order is given past work only if it is this sure, and has this many words of its own.
_CERTAIN, _PARTICULAR_WORDS = 0.9, 4

# Some will have been given already, or be tool output.
_CANDIDATES = 8
_BRIEF_TOKENS, _SUBAGENT_TOKENS = 1000, 300
_MARKING_SECONDS = 0.25
# A reply this long between two tool calls is a finding, and no longer narration.
_FINDING_WORDS = 40
_ASKED_CHARACTERS, _ERROR_CHARACTERS, _NOTE_CHARACTERS = 160, 200, 300
# A note about an error tells the symptom first, and the fix last.
_FIX_CHARACTERS = 1200
_FILES_AT_ONCE = 10


class Recall:
    def __init__(self, journal: Journal, given: HookInput, session: Session) -> None:
        self._given = given
        self._session = session
        # Most hits are passed over, so only the chosen few are checked against the checkout.
        self._journal = Host(journal).marking_within(0)
        self._marking = Host(journal).marking_within(_MARKING_SECONDS)
        self._recollection = Host(journal).recollection
        self._said: set[str] = set()

    def answer(self, moments: Sequence[str]) -> Answer:
        ways = {START: self._start, PROMPT: self._prompt, FAILURE: self._failure, FILE: self._file}
        answers = [ways[moment]() for moment in moments]
        text = "\n\n".join(answer.text for answer in answers if answer.text)
        return Answer(
            framed(text) if text else "",
            " ".join(answer.why for answer in answers if answer.text or not text),
            [key for answer in answers for key in answer.entries],
            [key for answer in answers for key in answer.settled],
        )

    def _start(self) -> Answer:
        given = self._given
        if given.source == "fork" and self._session.has_read(PREAMBLE):
            return Answer(
                why="The session that this one forks has had its brief.", settled=[BRIEFED]
            )
        is_subagent = given.moment is Moment.SUBAGENT_START or bool(given.subagent)
        brief = self._recollection.brief(
            _SUBAGENT_TOKENS if is_subagent else _BRIEF_TOKENS,
            given.session,
            only_standing=is_subagent,
        )
        turns = brief.get("lastConversation", {}).get("turns", [])
        entries = [entry for part in brief.values() if isinstance(part, list) for entry in part]
        if not (shown := [*dict.fromkeys(map(key_of, [*turns, *entries]))]):
            return Answer(why="Nothing is recorded for this project.")
        # What was cut short is still worth recalling.
        settled = [key_of(entry) for entry in (*turns, *entries) if "truncated" not in entry]
        settled += [BRIEFED, _ENDING] if turns else [BRIEFED]
        self._said.update(settled)
        if not is_subagent:
            return Answer(brief["text"], "A session started, or was compacted.", shown, settled)
        # One that has no id cannot be told from its parent.
        return Answer(
            brief["text"], "A subagent started.", shown, settled if given.subagent else ()
        )

    def _prompt(self) -> Answer:
        text = own_words(self._given.prompt)
        if prompts.asks_to_resume(text):
            return self._ending()
        if error := prompts.pasted_error(text):
            seen = self._seen(error, only_failures=False)
            if seen.text:
                return seen
        query = query_of(text) or ""
        hits = self._journal.search(
            query,
            limit=_CANDIDATES,
            not_thread=self._given.session,
            project=self._recollection.project,
        )["entries"]
        sure = [*_without_bystanders(filter(_is_sure, hits))]
        if sure and not prompts.asks_something(text):
            sure = _for_an_order(query, sure)
            if not sure:
                return Answer(why="The prompt gives an order, and only similar past work matched.")
        if memories := self._new(map(_recalled, sure), MOST_MEMORIES):
            best = memories[0].hit["confidence"]
            return _answer(memories, f"The prompt matched, with a confidence of {best:.2f}.")
        if sure:
            return Answer(why="The agent has what matched, or it does not hold.")
        best = max((hit.get("confidence", 0) for hit in hits), default=0)
        return Answer(why=f"No match was sure enough: the best had a confidence of {best:.2f}.")

    def _ending(self) -> Answer:
        if _ENDING in self._session or _ENDING in self._said:
            return Answer(why="The agent knows where the last conversation ended.")
        if ending := self._recollection.last_conversation(self._given.session):
            keys = [key_of(turn) for turn in ending.turns]
            return Answer(ending.text, "The prompt asks to resume.", keys, [_ENDING])
        return Answer(why="There is no earlier conversation on this branch.")

    def _failure(self) -> Answer:
        only_failures = self._given.moment is not Moment.TOOL_FAILED
        return self._seen(prompts.error_of(self._given), only_failures)

    def _seen(self, error: str, only_failures: bool) -> Answer:
        """With `only_failures`, it is not known that `error` is one, so its sighting must be."""
        key = f"error:{digest_of(prompts.gist_of(error))}"
        if key in self._session:
            return Answer(why="The agent has been told of this error.")
        hits = self._recollection.sightings(error, self._given.session)
        real = [hit for hit in hits if _is_occurrence(hit, only_failures)]
        # A note says what fixed it better than a conversation does, so one of each is given.
        notes = [hit for hit in real if "thread" not in hit]
        turns = [hit for hit in real if "thread" in hit]
        memories = [m for group in (notes, turns) for m in self._new(map(_sighting, group), 1)]
        if not memories:
            return Answer(why="The agent has what is known." if real else "The error is new.")
        answer = _answer(memories, "The error was seen before.", "This error was seen before.")
        return answer._replace(settled=[key, *answer.settled])

    def _file(self) -> Answer:
        folder = self._given.folder or Path()
        memories: list[Memory] = []
        paths, settled = [], []
        for file in self._given.files[:_FILES_AT_ONCE]:
            path = self._recollection.recorded(folder / file)
            key = f"file:{digest_of(path or '')}"
            if path is None or key in self._session or len(memories) == MOST_MEMORIES:
                continue
            hits = self._recollection.about_file(path)
            found = (Memory(hit, [Quote(hit, characters=_NOTE_CHARACTERS)]) for hit in hits)
            if new := self._new(found, MOST_MEMORIES - len(memories)):
                memories += new
                paths.append(path)
                settled.append(key)
        if not memories:
            return Answer(why="There is nothing new about the file.")
        heading = f"On record about {', '.join(paths)}:"
        answer = _answer(memories, "They are about a file that the agent touched.", heading)
        return answer._replace(settled=[*settled, *answer.settled])

    def _new(self, memories: Iterable[Memory | None], most: int) -> list[Memory]:
        return [memory for _, memory in zip(range(most), self._each_new(memories), strict=False)]

    def _each_new(self, memories: Iterable[Memory | None]) -> Iterator[Memory]:
        for memory in filter(None, memories):
            # The last quotation is the one that tells something; the others lead up to it.
            point, text = memory.keys[-1], memory.quotes[-1].entry["content"]
            names = {point, _exchange_of(memory.hit), text}
            if point in self._session or names & self._said or not self._may_give(memory.hit):
                continue
            # An error that has just been printed is in the transcript, whatever its history.
            is_bare_error = memory.quotes[-1].lead == _PRINTED
            if not is_bare_error and self._session.has_read(text):
                continue
            hit = self._marked(memory.hit)
            if hit["contentType"] != "doc" or "stale" not in hit:
                self._said |= names
                yield memory._replace(hit=hit)

    def _may_give(self, hit: Reply) -> bool:
        session = self._given.session
        if session and hit.get("metadata", {}).get("parent_thread") == session:
            return False
        if hit["contentType"] == "doc" and not self._loaded.isdisjoint(hit.get("files", ())):
            return False
        # A rejected or proposed record reads like a decision.
        return bool(hit.get("status", "accepted") == "accepted")

    @cached_property
    def _loaded(self) -> set[str]:
        return loaded_anyway(self._given.agent, self._given.folder or Path())

    def _marked(self, hit: Reply) -> Reply:
        entry = self._marking.get(hit["id"], include_relationships=False, source=hit["source"])
        marks = ("stale", "gone", "landing", "branch", "revertedBy")
        return hit | {name: mark for name, mark in entry["entry"].items() if name in marks}


_ENDING = "last conversation"
_PRINTED = "It read"


def _answer(memories: list[Memory], why: str, heading: str = "") -> Answer:
    text = "\n\n".join(filter(None, [heading, quoted(memories)]))
    keys = [key for memory in memories for key in memory.keys]
    return Answer(text, why, keys, keys)


def _without_bystanders(hits: Iterable[Reply]) -> Iterator[Reply]:
    """Any turn near a good one scores well, so all but the best need the query's words."""
    threads: set[str] = set()
    for hit in hits:
        if hit.get("thread") not in threads or hit["match"] != "semantic":
            yield hit
        if hit["contentType"] == "message" and "thread" in hit:
            threads.add(hit["thread"])


def _for_an_order(query: str, hits: list[Reply]) -> list[Reply]:
    """What stands written bears on an order. That a chore was done before does not."""
    is_chore = len(subject_of(query)) < _PARTICULAR_WORDS or hits[0].get("turn") == "prompt"
    return [
        hit
        for hit in hits
        if hit["contentType"] not in ("message", "commit")
        or (not is_chore and hit["confidence"] >= _CERTAIN)
    ]


def _is_sure(hit: Reply) -> bool:
    is_prose = hit["contentType"] not in UNINJECTED_TYPES
    return bool(is_prose and hit["match"] != "weak" and hit.get("confidence", 0) >= CONFIDENT)


def _recalled(hit: Reply) -> Memory | None:
    """A turn comes with what was asked. A prompt or narration stands for how it ended."""
    exchange = hit.get("exchange", {})
    turn, asked = hit.get("turn"), exchange.get("asked")
    if turn is None:
        return Memory(hit, [Quote(hit)])
    told: Reply | None = hit
    if turn == "prompt":
        asked, told = hit, exchange.get("ended")
    elif turn == "narration" and _is_narration(hit):
        told = exchange.get("ended")
    if told is None or _is_unfinished(told):
        return None
    question = [Quote(asked, "Asked", _ASKED_CHARACTERS)] if asked else []
    return Memory(hit, [*question, Quote(told, "Answer")])


def _sighting(hit: Reply) -> Memory:
    exchange = hit.get("exchange", {})
    if "thread" not in hit or hit.get("turn") not in (None, "prompt", "narration"):
        return Memory(hit, [Quote(hit, characters=_FIX_CHARACTERS)])
    quotes = [Quote(hit, _PRINTED, _ERROR_CHARACTERS)]
    if then := exchange.get("then"):
        quotes.append(Quote(then, "The agent then said"))
    if ended := exchange.get("ended"):
        quotes.append(Quote(ended, "It ended"))
    return Memory(hit, quotes)


def _is_occurrence(hit: Reply, only_failures: bool) -> bool:
    if hit["contentType"] not in UNINJECTED_TYPES or hit.get("metadata", {}).get("failed"):
        return True
    # A tool that names files showed or changed the source code that holds the message.
    return not only_failures and not hit.get("files")


def _is_narration(turn: Reply) -> bool:
    return "truncated" not in turn and len(turn["content"].split()) < _FINDING_WORDS


def _is_unfinished(turn: Reply) -> bool:
    """An interrupted exchange ends on narration, such as "Now the tests:"."""
    return _is_narration(turn) and turn["content"].rstrip().endswith(":")


def _exchange_of(hit: Reply) -> str:
    asked = hit if hit.get("turn") == "prompt" else hit.get("exchange", {}).get("asked")
    return f"exchange {key_of(hit, asked)}"
