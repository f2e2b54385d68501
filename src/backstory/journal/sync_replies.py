"""Replies about sync and clashes."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from backstory.context import Context
from backstory.entries import erasure
from backstory.entries.clashes import Clash, open_clashes
from backstory.errors import InvalidInput
from backstory.model import Filter, Reply
from backstory.notes.sharing import Withdrawal
from backstory.replies import camel_cased, entry_reply, without_nulls
from backstory.status.branch_copies import hidden_uuids
from backstory.text.excerpts import one_line

if TYPE_CHECKING:
    from backstory.sync.sync import SyncResult

_SUMMARY_CHARACTERS = 100
_NAMED_IDS = 5
_HISTORY_REMAINS = (
    "The text is out of the folder. Git's history, or the syncing program's old versions, "
    "still has it."
)


def received(context: Context, done: "SyncResult") -> Reply:
    got = done.received
    where = Filter(not_uuids=hidden_uuids(context))
    reply: Reply = {
        "success": not done.problems,
        "folder": str(done.folder),
        "created": done.created,
        "updated": len(got.updated - got.created - got.deleted),
        "deleted": len(got.deleted),
        "erased": done.erased,
        "more": done.has_more,
        "clashes": len(open_clashes(context.personal.store, where)),
        "errors": [{"file": file, "error": message} for file, message in sorted(done.problems)],
    }
    if ids := sorted(got.erased_by_team):
        named = ", ".join(f"#{one}" for one in ids[:_NAMED_IDS]) + "…" * (len(ids) > _NAMED_IDS)
        reply["warning"] = (
            f"Notes that a teammate erased are hidden: {named}. `backstory undelete ID` brings one "
            "back, and `backstory delete ID --permanent` erases it here too."
        )
    return reply | {"degraded": True, "hint": done.hint} if done.hint else reply


def with_team(context: Context, done: "SyncResult") -> Reply:
    plan, reply = done.plan, received(context, done) | done.cleaner.notice()
    notes = [
        {"file": note.file, "entryId": entry_id, "content": _summary(note.text["content"])}
        for entry_id, note in plan.notes.items()
    ]
    erasures = [{"file": one.file, "content": _summary(one.content)} for one in plan.erasures]
    removed = [*plan.removed, *plan.renamed, *plan.erased]
    reply |= {
        "waiting": [{"file": file, "reason": reason} for file, reason in plan.waiting],
        "withheld": [{"entryId": one, "reason": why.reason} for one, why in plan.withheld.items()],
        "toErase": [one for one in erasures if one["file"] not in plan.erased],
    }
    if not done.may_write:
        reply |= {"written": [], "removed": [], "toWrite": notes, "toRemove": removed}
        return reply | _unconfirmed(done) if plan else reply
    reply |= {"written": notes, "removed": removed}
    is_withdrawn = any(one in plan.withheld for one in plan.removed.values())
    warnings = [_HISTORY_REMAINS] if plan.erased or plan.renamed or is_withdrawn else []
    if reply["toErase"]:
        reply["needsConsent"] = True
        warnings.append(
            f"Notes that you erased are still in the team's folder: {len(reply['toErase']):,}. "
            "`backstory sync --yes` removes them for the whole team."
        )
    if done.is_ignored:
        warnings.append(f"Git ignores {done.folder}, so the team will not get these notes.")
    return _warned(reply, *warnings)


def of_everything(context: Context, done: "SyncResult") -> Reply:
    if done.preview:
        return _preview(context, done) | _unconfirmed(done)
    reply = received(context, done) | done.cleaner.notice()
    reply |= {"sent": done.sent, "written": [{"file": name} for name in done.written]}
    if not done.may_write:
        reply["hint"] = "The folder was only read. Pass --yes to write to it and keep it in step."
    return _warned(
        reply,
        erasure.TRACES_REMAIN if done.has_traces else None,
        _HISTORY_REMAINS if done.has_scrubbed_folder else None,
    )


def clashes(found: Sequence[Clash], limit: int, elsewhere: int) -> Reply:
    listed = [
        {
            "entry": entry_reply(entry),
            "others": [
                without_nulls({"version": version, "changedBy": by} | camel_cased(fields))
                for version, fields, by in rivals
            ],
        }
        for entry, rivals in found[:limit]
    ]
    reply = {"success": True, "clashes": listed, "count": len(listed), "total": len(found)}
    hint = f"Clashes in other projects: {elsewhere:,}. `clashes --project all` lists them."
    return reply | {"elsewhere": elsewhere, "hint": hint} if elsewhere else reply


def taken_back(reply: Reply, withdrawal: Withdrawal) -> Reply:
    count, error, has_file = withdrawal
    return _warned(
        reply | {"takenFromTeam": count} if count else reply,
        f"Copies that may no longer be shared, taken out of the team journal: {count:,}."
        if count
        else None,
        f"{error} Any copy there is taken out at the next hook or sync." if error else None,
        "`backstory sync` removes its file from the team's folder." if has_file else None,
    )


def _warned(reply: Reply, *warnings: str | None) -> Reply:
    warning = " ".join(filter(None, [reply.get("warning"), *warnings]))
    return reply | {"warning": warning} if warning else reply


def _preview(context: Context, done: "SyncResult") -> Reply:
    projects: Counter[str | None] = Counter()
    kinds: Counter[str] = Counter()
    for project, content_type, count in done.preview:
        projects[project] += count
        kinds[content_type] += count
    return {
        "folder": str(done.folder),
        "total": kinds.total(),
        "contentTypes": dict(kinds.most_common()),
        "projects": [
            {"project": name, "label": name and context.projects.label(name), "count": n}
            for name, n in projects.most_common()
        ],
    }


def _unconfirmed(done: "SyncResult") -> Reply:
    refusal = InvalidInput(
        f"Nothing was written: the first write to {done.folder} needs your consent.",
        "Repeat the command with --yes.",
    )
    return refusal.reply() | {"needsConsent": True}


def _summary(content: str) -> str:
    return one_line(content)[:_SUMMARY_CHARACTERS]
