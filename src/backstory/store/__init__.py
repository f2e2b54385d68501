"""All SQL. The modules here serve both databases; `sqlite` and `postgres` hold what differs."""

from backstory.store.store import Store

__all__ = ["Store"]
