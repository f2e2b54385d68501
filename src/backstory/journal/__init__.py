"""The public API. Each method checks its arguments, calls a feature and renders the reply."""

from backstory.journal.entries import EntryMethods
from backstory.journal.organising import OrganisingMethods
from backstory.journal.reports import ReportMethods
from backstory.journal.search import SearchMethods
from backstory.journal.transfer import TransferMethods
from backstory.journal.upkeep import UpkeepMethods


class Journal(
    EntryMethods, SearchMethods, OrganisingMethods, ReportMethods, TransferMethods, UpkeepMethods
):
    """A project's memory.

    Methods take the arguments of the matching MCP tools and return the same replies, as
    dictionaries. A failure raises `BackstoryError`.
    """
