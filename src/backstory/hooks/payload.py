"""An event's details, as an agent writes them to a command."""

import json
import re
from contextlib import suppress
from io import BufferedIOBase
from typing import Any, TextIO, cast

from backstory import limits
from backstory.errors import InvalidInput

_LARGEST = 20 * limits.MB
_MARKS = re.compile(rb"\A(?:\xef\xbb\xbf)+")


def read_payload(stdin: TextIO) -> dict[str, Any]:
    """Stops at the end of the object, since the stream may never be closed."""
    data = bytearray()
    stream = cast(BufferedIOBase, stdin.buffer)
    while not stdin.isatty() and len(data) <= _LARGEST and (chunk := stream.read1(limits.MB)):
        data += chunk
        if chunk.rstrip().endswith(b"}"):
            with suppress(ValueError, RecursionError):
                # PowerShell may add a byte order mark to the one that the agent wrote.
                return dict(json.loads(_MARKS.sub(b"", data)))
    if data.strip():
        raise InvalidInput(
            f"The hook's input is not a JSON object of at most {_LARGEST // limits.MB} MB.",
            "Send the event on stdin, as coding agents do.",
        )
    return {}
