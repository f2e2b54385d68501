"""What to quote of a lead: its digest, or the goal and outcome that make up its line."""

from backstory.briefing.leads import Lead, parent_of
from backstory.conversations.conversation import Conversation, goal_line, has_subject
from backstory.conversations.digest import Quote, Subject, answers, digest, exchanges_on, outcome_of
from backstory.conversations.turns import Exchange, TurnKind
from backstory.model import Entry
from backstory.text.excerpts import after_title, shorten
from backstory.text.gist import gist, gist_line

_GOAL_CHARACTERS, _OUTCOME_CHARACTERS = 100, 190
# A commit's reason is given whole. A note or a section is given in its most telling sentences.
_COMMIT_CHARACTERS, _NOTE_CHARACTERS = 2_000, 900
# A commit's body is a reason from this length, and not just a sign-off.
_REASON_WORDS = 12


def digest_of_lead(lead: Lead, room: int) -> list[Quote]:
    entry, focus = lead.entry, lead.hit.passage if lead.hit else None
    if entry.thread and entry.role:
        return digest(_exchanges(lead), _subject(lead), room)
    most = _COMMIT_CHARACTERS if entry.content_type == "commit" else _NOTE_CHARACTERS
    if entry.content_type == "commit" and room < min(most, len(entry.content)):
        return []
    # Notes that were imported from Markdown often open with their title.
    title = shorten(entry.title or "", _GOAL_CHARACTERS)
    title = "" if title in entry.content[: len(title) + 10] else f"{title}\n"
    return [Quote(entry, "", title + gist(entry.content, min(most, room), lead.weights, focus))]


def line_of_lead(lead: Lead) -> list[Quote]:
    entry = lead.entry
    if not (entry.thread and entry.role):
        text = after_title(entry.title, entry.content)
        return [Quote(entry, "", shorten(text, _GOAL_CHARACTERS + _OUTCOME_CHARACTERS // 2))]
    best = _own_turns(lead)[0]
    exchanges = _exchanges(lead)
    start = next((n for n, one in enumerate(exchanges) if _turn_ids(one) & {best.id}), None)
    if start is None:
        return []
    # What the person disputed is not the outcome: how that was settled is.
    end = start + 1
    while end < len(exchanges) and not _is_settled(*exchanges[end - 1 : end + 1]):
        end += 1
    matched = next(turn for turn in exchanges[start].turns if turn.id == best.id)
    goal = matched if matched.asks else exchanges[start].prompt
    if not goal or goal.is_answer or not has_subject(goal):
        goal = Conversation(lead.journal.store, best).goal
    outcome = outcome_of(exchanges[start:end])
    is_finding = matched.kind is TurnKind.NARRATION and not matched.is_narration
    label = "Outcome"
    if is_finding and end == start + 1:
        outcome, label = matched, "Found"
    quotes = []
    if goal:
        quotes.append(Quote(goal.entry, "", goal_line(goal, _GOAL_CHARACTERS)))
    if outcome and not (goal and outcome.id == goal.id):
        text = gist_line(outcome.text, _OUTCOME_CHARACTERS, lead.weights)
        quotes.append(Quote(outcome.entry, label, text))
    return quotes if outcome else []


def ending_of(lead: Lead) -> Entry:
    """The turn that ends what a conversation said on the subject."""
    outcome = outcome_of(_exchanges(lead)) if lead.entry.thread else None
    return outcome.entry if outcome else lead.entry


def was_decided(lead: Lead) -> bool:
    """Whether it holds a choice: a commit gives its reason, or the person corrected the agent."""
    entry = lead.entry
    if entry.content_type == "commit":
        return len(entry.content.partition("\n")[2].split()) >= _REASON_WORDS
    prompts = [one.prompt for one in _exchanges(lead)[1:]] if entry.thread else []
    return any(prompt and prompt.is_choice for prompt in prompts)


def came_to_nothing(lead: Lead) -> bool:
    """Whether the work was broken off with no outcome, finding, plan or objection."""
    if line_of_lead(lead) or outcome_of(exchanges := _exchanges(lead)):
        return False
    turns = (turn for exchange in exchanges for turn in exchange.turns)
    return not any(turn.is_choice or turn.kind is TurnKind.PLAN for turn in turns)


def _is_settled(exchange: Exchange, following: Exchange) -> bool:
    return exchange.is_finished and not (following.prompt and answers(exchange, following.prompt))


def _exchanges(lead: Lead) -> list[Exchange]:
    if lead.exchanges is None:
        lead.exchanges = exchanges_on(lead.journal, _subject(lead))
    return lead.exchanges


def _subject(lead: Lead) -> Subject:
    return Subject(_own_turns(lead), lead.weights, lead.hit.passage if lead.hit else None)


def _turn_ids(exchange: Exchange) -> set[int]:
    return {turn.id for turn in exchange.turns}


def _own_turns(lead: Lead) -> list[Entry]:
    """For what only a subagent said, the turn that its parent had reached."""
    entry, store = lead.entry, lead.journal.store
    if parent := parent_of(entry):
        found = store.entries.get(
            store.conversations.turn_at(parent, entry.timestamp, spoken=True) or 0
        )
        return [found] if found and found.project == entry.project else [entry]
    return [one for one in lead.matches if one.thread == entry.thread]
