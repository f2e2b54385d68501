"""Tokens for a shared server, and the step from one person's journal to a team's."""

import secrets
from hashlib import sha256

from backstory.entries.sharing import private_entries
from backstory.errors import InvalidInput, NotFound, PermissionDenied
from backstory.model import Reply
from backstory.store import Store
from backstory.store.access_tokens import Grant
from backstory.text.times import now

_PREFIX = "bkst_"
_ID_CHARACTERS = 8
_OPENED = "opened_to_team"


def create_token(store: Store, person: str, access: str, share_existing: bool) -> Reply:
    if not (person := person.strip()) or not person.isprintable():
        raise InvalidInput(
            "person must be one line of text.", "Give the name to sign entries with."
        )
    token = _PREFIX + secrets.token_urlsafe(32)
    grant = Grant(_digest(token), person, access, now())
    tokens = store.access_tokens
    with store.writing():
        is_first = not tokens.all()
        if share_existing:
            tokens.share_personal_entries()
        open_to_team(store)
        tokens.add(grant)
    hint = "The token is shown only this once."
    if is_first:
        hint += " It is this journal's first: restart any HTTP server, so that it asks for tokens."
    return {"success": True, "token": token, **_described(grant), "hint": hint}


def list_tokens(store: Store) -> Reply:
    tokens = [_described(grant) for grant in store.access_tokens.all()]
    return {"success": True, "tokens": tokens, "count": len(tokens)}


def revoke_tokens(store: Store, holder: str) -> Reply:
    tokens, moment, wanted = store.access_tokens, now(), holder.strip().casefold()
    with store.writing():
        named = [
            grant._replace(revoked_at=moment)
            for grant in tokens.all()
            if not grant.revoked_at
            and wanted in (grant.person.casefold(), grant.digest[:_ID_CHARACTERS])
        ]
        if not named:
            # The argument is not repeated: it may be a token, pasted by mistake.
            raise NotFound(
                "No live token has that id or belongs to that person.",
                "Run `backstory token list` to see them.",
            )
        tokens.revoke([grant.digest for grant in named], moment)
    return {"success": True, "tokens": list(map(_described, named)), "count": len(named)}


def grant_of(store: Store, token: str) -> Grant | None:
    """Read anew each time, so that a revocation takes effect at once on every server."""
    return store.access_tokens.live(_digest(token)) if token.startswith(_PREFIX) else None


def open_to_team(store: Store) -> None:
    """Asked once: from then on the journal is the team's, with whatever is put in it."""
    if store.metadata.get(_OPENED):
        return
    if private := private_entries(store):
        raise PermissionDenied(
            f"{store.db.location} holds entries tagged private ({len(private):,}), and everyone "
            "with a token could read them.",
            "Give the team a journal of its own with --db, or erase or untag those entries.",
        )
    if personal := store.access_tokens.personal_entries():
        raise PermissionDenied(
            f"{store.db.location} holds entries marked personal ({personal:,}), and everyone "
            "with a token could read them.",
            "Give the team a journal of its own with --db, or share all of this one with "
            "`backstory token create PERSON --share-existing`.",
        )
    if not store.db.read_only:
        with store.writing():
            store.metadata.set(_OPENED, now())


def _digest(token: str) -> str:
    # 256 random bits cannot be guessed, so a slow hash would only slow each request.
    return sha256(token.encode()).hexdigest()


def _described(grant: Grant) -> Reply:
    return {
        "id": grant.digest[:_ID_CHARACTERS],
        "person": grant.person,
        "access": grant.access,
        "createdAt": grant.created_at,
        "revokedAt": grant.revoked_at,
    }
