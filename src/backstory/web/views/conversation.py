"""A whole conversation, opened at one of its turns."""

from itertools import groupby

from starlette.responses import Response

from backstory.conversations.dialogue import STEPS
from backstory.journal.host import Host
from backstory.model import Reply
from backstory.web.visit import Visit

# Nine in ten real conversations fit on one page.
TURNS_A_PAGE = 240
_NEAR = 3


def conversation(visit: Visit) -> Response:
    host, at = Host(visit.journal), visit.number("at")
    read = host.overview.dialogue(at or visit.entry_id, TURNS_A_PAGE, source=visit.source)
    # Finding a long conversation's commits takes a while, so the page's script asks for them.
    is_long = "earlier" in read or "later" in read
    is_put_off = is_long and not visit.source and not visit.text("patient")
    return visit.page(
        "conversation.html",
        conversation=read,
        hit=visit.entry_id,
        at=at,
        is_put_off=is_put_off,
        commits=[] if is_put_off or visit.source else host.commits_of(read["thread"]),
        folded=_folded,
        holds=_holds,
        choices=host.overview.choices(),
    )


def _folded(turns: list[Reply], wanted: list[int | None]) -> list[tuple[bool, list[Reply]]]:
    """Runs of turns, and whether each is of steps. Those near a wanted step are a run apart."""
    places = [n for n, turn in enumerate(turns) if turn["turn"] in STEPS and turn["id"] in wanted]

    def run_of(place: int) -> tuple[bool, bool]:
        return turns[place]["turn"] in STEPS, any(abs(place - one) <= _NEAR for one in places)

    runs = groupby(range(len(turns)), run_of)
    return [(is_steps, [turns[place] for place in run]) for (is_steps, _), run in runs]


def _holds(turns: list[Reply], ids: list[int | None]) -> bool:
    return any(
        _holds(turn["turns"], ids) if "turns" in turn else turn["id"] in ids for turn in turns
    )
