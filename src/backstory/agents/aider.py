"""Aider: one Markdown file in the project, to which every session is appended.

A prompt's lines begin with `#### ` and Aider's own notices with `> `. A reply may have such lines
too, but only theirs end in two spaces.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import groupby

from backstory.agents.agent import Agent
from backstory.agents.events import (
    Called,
    Event,
    Linked,
    Reader,
    Record,
    Returned,
    Said,
    Undone,
    digest,
    string,
)

_START = "# aider chat started at "
_PREFIXES = {"user": "####", "notice": ">"}
_CHAT_COMMAND = re.compile(r"/(?:ask|code|architect|context|help)\s+")
_SHELL_COMMAND = re.compile(r"(?:/run\s|/test\s|!|/(?=git\s))\s*(.+)", re.DOTALL)
_COMMAND = re.compile(r"/[\w-]+(?:\s|\Z)|<blank>\Z")
_EDITED = re.compile(r"^Applied edit to (.+)", re.MULTILINE)
_COMMITTED = re.compile(r"^Commit ([0-9a-f]{7,40}) ", re.MULTILINE)
_REMOVED = re.compile(r"^Removed: ([0-9a-f]{7,40}) ", re.MULTILINE)
# In the command line, which is a session's first notice.
_SCRIPTED = re.compile(r"aider\S* (?:.* )?(?:--message(?:-file)?|--msg|-m|-f)[ =]")
_ROUTINE = re.compile(r"^(?:Tokens: |Cost: |You can use /undo|.*\(Y\)es/\(N\)o).*\n?", re.MULTILINE)


class Aider(Reader):
    agent = "aider"
    in_project = (".aider.chat.history.md",)

    @staticmethod
    def recognises(record: Record) -> bool:
        return string(record.get("markdown")).startswith(_START)

    def events(self, record: Record) -> Iterator[Event]:
        header, _, body = string(record.get("markdown")).partition("\n")
        started, blocks = header.removeprefix(_START).strip(), _blocks(body)
        with suppress(ValueError, OverflowError, OSError):
            # In local time, and the only time there is.
            self.note_time(datetime.fromisoformat(started).astimezone().isoformat())
        first = next((at for at, (role, _) in enumerate(blocks) if role == "user"), None)
        if first is None:
            return
        self.session.thread = thread = f"aider-{digest(started, blocks[first])[:12]}"
        self.session.folder = str(self.path.parent)
        self.session.is_scripted = any(_SCRIPTED.search(text[:2000]) for _, text in blocks[:first])
        prompt, command = "", ""
        for number, (role, text) in enumerate(blocks[first:]):
            key = digest(thread, number)
            if role == "assistant":
                prompt = command = ""
                yield Said(key, role, text)
            elif role == "notice":
                yield from _notice(key, command, _ROUTINE.sub("", text))
                yield from (Linked(one, starts_step=False) for one in _COMMITTED.findall(text))
                # /undo takes back one commit, and so the exchange that made it.
                yield from (Undone(id=one, keeps_later=True) for one in _REMOVED.findall(text))
            else:
                command = run[1] if (run := _SHELL_COMMAND.match(text)) else ""
                text = text[chat.end() :] if (chat := _CHAT_COMMAND.match(text)) else text
                # The words after /ask are logged again on their own.
                if text != prompt and not command and not _COMMAND.match(text):
                    yield Linked()
                    yield Said(key, role, prompt := text)


def _blocks(body: str) -> list[tuple[str, str]]:
    """Runs of lines with one role, which a blank line ends unless they are a reply."""
    # An editor may have trimmed the file.
    ending = "  " if "  \n" in body else ""
    lines: list[tuple[str, str]] = []
    role = ""
    for line in (body + ending).split("\n"):
        marked = [name for name, mark in _PREFIXES.items() if f"{line} ".startswith(f"{mark} ")]
        # A notice of several lines is marked at its start, and has the spaces at its end.
        if marked and (line.endswith(ending) or (role and role != "assistant")):
            role, line = marked[0], line[len(_PREFIXES[marked[0]]) + 1 :].rstrip()
        elif role != "assistant":
            role = (role or "assistant") if line.strip() else ""
        lines.append((role, line))
    runs = groupby(lines, key=lambda one: one[0])
    return [(role, "\n".join(line for _, line in run).strip()) for role, run in runs if role]


def _notice(key: str, command: str, text: str) -> Iterator[Event]:
    if command:
        yield Called(key, key, "run", {"command": command})
    elif edited := _EDITED.findall(text):
        yield Called(key, key, "edit", {"files": edited})
    else:
        return
    yield Returned(key, key, text)


AIDER = Agent(Aider.agent, "Aider", reader=Aider, resume="aider --restore-chat-history")
