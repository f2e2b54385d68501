"""An event's details, as an agent writes them to a command."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_MB, _MOST_MB = 1024 * 1024, 20
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class Payload:
    """Read only up to the end of its object, since the stream may never be closed."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self.data = bytearray()
        self._read = read

    def read_on(self) -> bool:
        """Up to where the object may end. False if there is no such place."""
        while len(self.data) <= _MOST_MB * _MB and (chunk := self._read(_MB)):
            self.data += chunk
            if chunk.rstrip().endswith(b"}"):
                return True
        return False

    def whole(self) -> dict[str, Any]:
        from backstory.errors import InvalidInput

        while (details := object_in(bytes(self.data))) is None and self.read_on():
            pass
        if details is None and self.data.strip():
            raise InvalidInput(
                f"The hook's input is not a JSON object of at most {_MOST_MB} MB.",
                "Send the event on stdin, as coding agents do.",
            )
        return details or {}


def object_in(data: bytes) -> dict[str, Any] | None:
    import json

    try:
        # PowerShell may add a byte order mark to the one that the agent wrote.
        found = json.loads(data.lstrip(_BYTE_ORDER_MARK))
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None
