"""What a change would hide that the person making it has not seen."""

from backstory.errors import EditConflict
from backstory.journal.host import Host
from backstory.model import Reply
from backstory.web.templating import seen
from backstory.web.visit import Visit, number_in


class Unconfirmed(EditConflict):
    """The change goes ahead if it is sent again with `agreed`."""

    code = "UNCONFIRMED"


def first_changed(visit: Visit) -> Reply | None:
    """Of the entries that the form's page showed, the state of one that is no longer the same."""
    overview = Host(visit.journal).overview
    for stamp in visit.text("seen").split():
        state = overview.state_of(number_in(stamp.partition(":")[0]), source=visit.source)
        if seen(state["entry"]) != stamp:
            return state
    return None


def ask_before_stranding(visit: Visit, old: Reply, project: str | None) -> None:
    """A successor in `project` is not found from elsewhere, and nor is `old` any more."""
    overview = Host(visit.journal).overview
    if not project or visit.text("agreed") or overview.is_covered(old, project):
        return
    if not old.get("project"):
        problem = f"#{old['id']} holds for every project, and its replacement for only one."
        raise Unconfirmed(problem, "The other projects would be left with neither.")
    problem = f"#{old['id']} belongs to another project than its replacement."
    raise Unconfirmed(problem, "That project would be left with neither.")
