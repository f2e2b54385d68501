"""What part a turn plays in an agent's conversation, and the exchange that it belongs to."""

from collections.abc import Hashable, Iterable
from typing import Any

from backstory.search.corpus import Candidate, by_scope
from backstory.store.conversations import ExchangeIds
from backstory.store.entries import decoded

_ROLES = ("user", "assistant", "tool")
_MARKED_TURNS = ("plan", "report")


def is_agents_turn(candidate: Candidate) -> bool:
    """People's talk has authors but no such roles, and no exchanges."""
    return candidate.profile.thread is not None and candidate.profile.role in _ROLES


def find_exchanges(candidates: Iterable[Candidate]) -> None:
    turns = (one for one in candidates if one.exchange is None and is_agents_turn(one))
    for scope, group in by_scope(turns):
        found = scope.store.conversations.exchanges(list(group))
        for entry_id, turn in group.items():
            turn.exchange = found.get(entry_id, ExchangeIds(None, None))


def exchange_key(candidate: Candidate) -> Hashable:
    """The same for all turns of one exchange, and different for anything else."""
    exchange = candidate.exchange
    name = exchange and (exchange.prompt or candidate.profile.thread)
    return candidate.scope.embedded_store, name or candidate.profile.id


def kind_of_turn(candidate: Candidate) -> str | None:
    """prompt, narration, closing, plan or report. None for tool output, and outside exchanges."""
    profile = candidate.profile
    if candidate.exchange is None or profile.role == "tool":
        return None
    if profile.role == "user":
        return "prompt"
    if '"turn"' in (profile.metadata or "") and (said := noted(candidate, "turn")) in _MARKED_TURNS:
        return str(said)
    return "closing" if candidate.exchange.closing == profile.id else "narration"


def noted(candidate: Candidate, name: str) -> Any:
    return (decoded(candidate.profile.metadata, dict) or {}).get(name)
