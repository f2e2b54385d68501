"""Which copy of a shared note a checkout sees: its own branch's, or else the default branch's."""

from backstory.checkout.folder_history import branch_name
from backstory.context import Context
from backstory.entries.sharing import origin_of_copies


def hidden_uuids(context: Context) -> tuple[str, ...]:
    """Other branches' copies, and the notes that this branch has copies of."""
    copies = context.personal.store.sync.copies()
    here = _origin_here(context) if copies else None
    return tuple(one.original if one.origin == here else one.uuid for one in copies)


def id_here(context: Context, entry_id: int, source: str | None = None) -> int:
    """A shared note's id leads to this branch's copy of it, if there is one."""
    store = context.personal.store
    copies = [] if source == "team" else store.sync.copies()
    entry = store.entries.get(entry_id) if copies else None
    own = [one for one in copies if entry and one.original == entry.uuid]
    here = _origin_here(context) if own else None
    return next((one.id for one in own if one.origin == here), entry_id)


def _origin_here(context: Context) -> str | None:
    repository, project = context.projects.repository, context.projects.current
    if not (repository and project):
        return None
    return origin_of_copies(project.checkout, branch_name(repository))
