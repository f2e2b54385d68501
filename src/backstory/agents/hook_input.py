"""What Claude Code tells a hook."""

import json
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple

from backstory import limits
from backstory.errors import InvalidInput
from backstory.parameters import storable

_LARGEST = 20 * limits.MB


class HookInput(NamedTuple):
    session: str | None = None
    transcript: Path | None = None
    folder: Path | None = None
    prompt: str = ""


def read_input(stream: BufferedIOBase) -> HookInput:
    """Stops at the end of the object, since the stream may never be closed."""
    data = bytearray()
    while len(data) <= _LARGEST and (chunk := stream.read1(limits.MB)):
        data += chunk
        if chunk.rstrip().endswith(b"}"):
            with suppress(ValueError, RecursionError):
                return _input_of(json.loads(data))
    if data.strip():
        raise InvalidInput(
            f"The hook's input is not a JSON object of at most {_LARGEST // limits.MB} MB.",
            "Send the event on stdin, as Claude Code does.",
        )
    return HookInput()


def _input_of(event: dict[str, object]) -> HookInput:
    texts = {name: storable(value) for name, value in event.items() if isinstance(value, str)}
    transcript, folder = texts.get("transcript_path"), texts.get("cwd")
    return HookInput(
        session=texts.get("session_id", "")[: limits.NAME_CHARACTERS] or None,
        transcript=Path(transcript).expanduser() if transcript else None,
        folder=Path(folder) if folder else None,
        prompt=texts.get("prompt", ""),
    )
