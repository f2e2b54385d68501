"""Checking the arguments of the journal's methods, and listing them for the front ends."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

from backstory.errors import InvalidInput
from backstory.parameters import PARAMETERS, unknown_argument

P = ParamSpec("P")
T = TypeVar("T")
# These control how a caller waits for long work. No tool or command offers them.
_PYTHON_ONLY = ("progress", "wait", "time_limit")


class Signature(NamedTuple):
    # Only those in `PARAMETERS`, which are the ones a tool or command can offer.
    names: tuple[str, ...]
    required: tuple[str, ...]
    defaults: dict[str, Any]


def takes(
    *keywords: str, unchecked: tuple[str, ...] = ()
) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Check a method's arguments against `PARAMETERS`, by name. None counts as not given.

    `keywords` are the names that its `**` parameter accepts. Those in `unchecked` are passed on
    as they come. Any other name that `PARAMETERS` lacks fails at import.
    """

    def decorate(method: Callable[P, T]) -> Callable[P, T]:
        declared = [
            parameter
            for parameter in inspect.signature(method).parameters.values()
            if parameter.kind is not parameter.VAR_KEYWORD
        ]
        positional = [p.name for p in declared if p.kind is p.POSITIONAL_OR_KEYWORD]
        known = [*(parameter.name for parameter in declared[1:]), *keywords]
        if undefined := set(known).difference(PARAMETERS, unchecked, _PYTHON_ONLY):
            raise LookupError(
                f"{method.__name__} takes {sorted(undefined)}, which PARAMETERS lacks"
            )
        required = [p.name for p in declared[1:] if p.default is p.empty]

        @functools.wraps(method)
        def checked(*values: P.args, **named: P.kwargs) -> T:
            if len(values) > len(positional) or not named.keys().isdisjoint(
                positional[: len(values)]
            ):
                return method(*values, **named)  # for Python's own TypeError
            given = dict(zip(positional[1:], values[1:], strict=False)) | named
            if unknown := [name for name in given if name not in known]:
                raise unknown_argument(unknown[0], known)
            given = {
                name: value if name in unchecked or name in _PYTHON_ONLY else _checked(name, value)
                for name, value in given.items()
                if value is not None
            }
            if missing := [name for name in required if name not in given]:
                raise InvalidInput(f"{missing[0]} is required.", f"Pass {missing[0]}.")
            return method(values[0], **given)  # type: ignore[arg-type]

        checked.signature = Signature(  # type: ignore[attr-defined]
            tuple(name for name in known if name in PARAMETERS),
            tuple(required),
            {p.name: p.default for p in declared if p.default not in (p.empty, None)},
        )
        return checked

    return decorate


def signature_of(method: Callable[..., Any]) -> Signature:
    signature: Signature = method.signature  # type: ignore[attr-defined]
    return signature


def _checked(name: str, value: Any) -> Any:
    parameter = PARAMETERS[name]
    # Empty text stands for "unset" in filters and edits, whatever the field's type.
    if value == "" and parameter.may_be_blank:
        return value
    return parameter.check(value)
