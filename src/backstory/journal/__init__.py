"""The public API. Each feature's methods sit beside its work."""

from backstory.journal.entries.entries import Entries
from backstory.journal.entries.organisation import Organising
from backstory.journal.finding.search import Search
from backstory.journal.projects.moves import ProjectMoves
from backstory.journal.reports.briefing import Briefing
from backstory.journal.reports.insights import Insights
from backstory.journal.staleness.review import Staleness
from backstory.journal.sync.methods import Sync
from backstory.journal.transfer.ingest import Ingest
from backstory.journal.transfer.transfer import Transfer
from backstory.journal.upkeep.access import Access
from backstory.journal.upkeep.maintenance import Upkeep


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
