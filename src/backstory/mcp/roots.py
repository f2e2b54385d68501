"""Where a tool may read and write files."""

import os
from collections.abc import Sequence
from pathlib import Path

from backstory.errors import PermissionDenied
from backstory.journal import Journal
from backstory.journal.host import Host
from backstory.store.backups import BACKUP_ENDINGS
from backstory.store.files import files_of


def allowed_path(given: str, roots: Sequence[Path], journal: Journal) -> Path:
    """The path with its links resolved, so that what is used is what was checked."""
    path = real(given)
    backups = real(Host(journal).backups().folder)
    allowed = [*map(real, roots), backups]
    if not any(path.is_relative_to(root) for root in allowed):
        raise PermissionDenied(
            f"{given} is outside the folders that tools may use.",
            f"Use a path under {' or '.join(map(str, allowed))}, or start the server with "
            "--allowed-io-roots.",
        )
    own = {file for database in Host(journal).files() for file in files_of(database)}
    if path in own or (path.parent == backups and path.name.lower().endswith(BACKUP_ENDINGS)):
        raise PermissionDenied(
            f"{given} is the place of a journal or of a backup.", "Choose another path."
        )
    return path


def real(path: str | Path) -> Path:
    # Unlike Path's methods, these raise neither on an unknown ~user nor on a loop of links.
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111
