"""The command that erases for good."""

import sys
from typing import Any

import click

from backstory.cli.command import command, common, finish, open_journal
from backstory.cli.options import options_of
from backstory.cli.terminal import progress_bars, say, table, warn
from backstory.errors import InvalidInput
from backstory.journal import Journal
from backstory.model import CONTENT_TYPES, Reply

_LISTED_VERSIONS = 20


@command()
@options_of(Journal.forget, without=("confirm", "project", "version"))
@click.option("--project", help="Only this project: a name, URL or path.")
@click.option("--version", type=int, help="Only this earlier version of --entry-id.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
def forget(yes: bool, dry_run: bool | None, **options: Any) -> None:
    """Erase what passes all the filters given, for good.

    It shows what would go and asks first. Without --project it covers every project.
    --clean-backups with no filter takes all that is already erased out of your backups.
    """
    journal = open_journal()

    def run(**choices: Any) -> Reply:
        with progress_bars() as progress:
            return journal.forget(progress=progress, **options | choices)

    if yes and not dry_run:
        finish(run(confirm=True), _erased)
        return
    preview = run(dry_run=True)
    if dry_run or not _has_work(preview):
        finish(preview, _previewed)
    elif common("json") or not sys.stdin.isatty():
        again = f"--yes --previewed {preview['previewId']}"
        refusal = InvalidInput(
            "Nothing was erased.",
            f"To erase just this, repeat the command with {again}.",
        )
        finish(preview | refusal.reply() | {"hint": str(refusal)}, _previewed)
    else:
        _previewed(preview)
        if warning := preview.get("warning"):
            warn(warning)
        choices = _ask(preview, options)
        finish(run(confirm=True, previewed=preview["previewId"], **choices), _erased)


def _has_work(preview: Reply) -> bool:
    keys = ("count", "versionsAlone", "backups", "cleanedBackups", "unfinished")
    return any(preview[key] for key in keys)


def _ask(preview: Reply, options: dict[str, Any]) -> dict[str, bool]:
    click.confirm("Erase this for good?", abort=True, err=True)
    offers = {
        "exclude": (preview["canExclude"], "Stop reading this project's history?"),
        "clean_backups": (preview["backups"], "Erase it from your backups too, beyond recovery?"),
    }
    return {
        name: click.confirm(question, err=True)
        for name, (applies, question) in offers.items()
        if applies and not options[name]
    }


def _previewed(reply: Reply) -> None:
    _counts("Would erase", reply)
    if samples := reply["entries"]:
        rows: list[list[object]] = [
            [one["id"], one["timestamp"][:10], one["contentType"], one["content"][:70]]
            for one in samples
        ]
        say()
        table([["id", "date", "kind", "text"], *rows])
        if more := reply["count"] - len(samples):
            say(f"and {more:,} more")
    if reply["unfinished"]:
        say("Traces of an earlier erasure are still in the database's files, and would be wiped.")
    _backups(reply)


def _erased(reply: Reply) -> None:
    _counts("Erased", reply)
    if reply.get("excluded"):
        say("This project's history is no longer read.")
    _backups(reply)


def _counts(verb: str, reply: Reply) -> None:
    count, versions = reply["count"], reply["versionsAlone"]
    if not count and not versions and not reply["cleanedBackups"]:
        say("Nothing in the journal passes those filters.")
    if count:
        first, last = reply["oldest"][:10], reply["newest"][:10]
        span = f"of {first}" if first == last else f"from {first} to {last}"
        say(f"{verb} {count:,} {'entry' if count == 1 else 'entries'}, {span}.")
        kinds = {
            CONTENT_TYPES[kind].plural if kind in CONTENT_TYPES else kind: number
            for kind, number in reply["contentTypes"].items()
        }
        kinds["Attachments"] = reply["attachments"]
        say("  " + "  ".join(f"{kind}: {number:,}." for kind, number in kinds.items() if number))
        for one in reply["projects"]:
            say(f"  {one['count']:,} in {one['project'] or 'no project'}")
    if versions:
        named = [f"#{one['entryId']} v{one['version']}" for one in versions[:_LISTED_VERSIONS]]
        more = f" and {len(versions) - len(named):,} more" * (len(versions) > len(named))
        say(f"{verb} earlier versions of entries that stay: {', '.join(named)}{more}.")


def _backups(reply: Reply) -> None:
    erased = "Would be erased" if reply["dryRun"] else "Erased"
    for key, heading in (
        ("backups", "Backups that hold it, and keep it:"),
        ("cleanedBackups", f"{erased} from these backups:"),
        ("uncheckedBackups", "Could not be checked or cleaned, and may hold it:"),
    ):
        if reply[key]:
            say("\n  ".join([heading, *reply[key]]))
