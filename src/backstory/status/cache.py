"""What an open journal remembers about each checkout between calls."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from backstory.checkout.repository import Repository
from backstory.context import Context
from backstory.embedding.embedded_store import EmbeddedStore

T = TypeVar("T")

# Keyed by the journal's own store, so that all its views share a cache, which goes when it does.
_caches: WeakKeyDictionary[EmbeddedStore, dict[tuple[Path, object], Any]] = WeakKeyDictionary()


def cached(
    context: Context, kind: Callable[[Repository], T], repository: Repository | None = None
) -> T:
    """The one object of this kind for a checkout: by default the current one, which must exist."""
    repository = repository or context.projects.repository
    assert repository
    cache, key = _caches.setdefault(context.own or context.personal, {}), (repository.root, kind)
    found: T = cache[key] if key in cache else cache.setdefault(key, kind(repository))
    return found
