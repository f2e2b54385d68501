"""The public API. Each facet checks its arguments and hands the work to `operations`."""

from backstory.journal.access import Access
from backstory.journal.briefing import Briefing
from backstory.journal.entries import Entries
from backstory.journal.ingest import Ingest
from backstory.journal.insights import Insights
from backstory.journal.organising import Organising
from backstory.journal.review import Review
from backstory.journal.search import Search
from backstory.journal.transfer import Transfer
from backstory.journal.upkeep import Upkeep


class Journal(
    Entries, Search, Organising, Transfer, Ingest, Insights, Briefing, Review, Upkeep, Access
):
    """A project's memory.

    Methods take the arguments of the matching MCP tools and return the same replies, as
    dictionaries. A failure raises `BackstoryError`.
    """
