"""The public API. Each feature's methods sit beside its work."""

from backstory.journal.access import Access
from backstory.journal.briefing import Briefing
from backstory.journal.entries import Entries
from backstory.journal.ingest import Ingest
from backstory.journal.insights import Insights
from backstory.journal.organisation import Organising
from backstory.journal.projects import ProjectMoves
from backstory.journal.search import Search
from backstory.journal.staleness import Staleness
from backstory.journal.sync import Sync
from backstory.journal.transfer import Transfer
from backstory.journal.upkeep import Upkeep


class Journal(
    Entries,
    Search,
    Organising,
    Transfer,
    Sync,
    Ingest,
    Insights,
    Briefing,
    Staleness,
    Upkeep,
    Access,
    ProjectMoves,
):
    """A project's memory.

    Methods take the arguments of the matching MCP tools and return the same replies, as
    dictionaries. A failure raises `BackstoryError`.
    """
