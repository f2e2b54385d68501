"""VS Code's chat: one JSON document, or a log of changes to one.

While hooks are set up, Copilot writes a second transcript for them. That one shows no undo, so it
is read only until the chat's own file is there. A turn has the same key in both.
"""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from backstory.agents.agent import Agent, Settings, app_folder, typed_server
from backstory.agents.copilot import COPILOT, Copilot, CopilotHooks, hook_list
from backstory.agents.events import (
    ANSWER,
    REPORT,
    Called,
    Event,
    Linked,
    ReaderState,
    Record,
    Returned,
    Said,
    Undone,
    Unknown,
    decoded,
    digest,
    mapping,
    mappings,
    object_in,
    string,
    text_of,
    without,
)
from backstory.agents.words import Answers, answers_text, explained, questions_in
from backstory.checkout.paths import is_absolute, local_path

# The kinds of line in the log.
_INITIAL, _SET, _PUSH, _DELETE = range(4)
# The states of a response that is still running, or waiting for the person.
_UNFINISHED = (0, 4)
# What VS Code answers by itself when it runs unattended.
_NOBODY_THERE = "The user is not available to respond"
_EXIT_STATUS = re.compile(r"Command exited with code (?!0\b)-?\d+\s*\Z")
_CALL_SUFFIX = "__vscode-"


def _settings() -> Settings:
    home = app_folder("Code")
    step = "trust the server when asked, the first time that it starts."
    config = home / "User" / "mcp.json"
    return Settings(home, config, "jsonc", "servers", typed_server, hook_list(), step=step)


def _in_storage(pattern: str) -> list[Path]:
    return [*app_folder("Code").parent.glob(f"Code*/User/{pattern}")]


def hook_transcripts() -> list[Path]:
    """The folders in which VS Code keeps the transcripts that its hooks name."""
    return _in_storage("workspaceStorage/*/*opilot-chat/transcripts")


def vscode_workspace(transcript: Path) -> str:
    """VS Code's transcripts name no folder. It is noted at the top of the workspace's storage."""
    top = next((up for up in transcript.parents if up.parent.name == "workspaceStorage"), None)
    if not top:
        return ""
    uri = string(object_in(top / "workspace.json").get("folder"))
    return local_path(uri) if is_absolute(uri) else ""


class VSCodeHooks(CopilotHooks):
    def recognises(self, payload: Record) -> bool:
        transcript = string(payload.get("transcript_path"))
        return super().recognises(payload) and "copilot-chat" in transcript.lower()


class VSCodeChat(Copilot):
    agent = "vscode"
    # Release 0.2 read the hooks' transcripts as Copilot CLI's, and those chats stay so.
    copy_rank = 1
    question_tools = ("ask_questions", "vscode_askQuestions")

    def __init__(self, path: Path, session: ReaderState) -> None:
        super().__init__(path, session)
        self._has_own_file = bool(self.companions(path))
        self._chat: Record = {}
        # Requests that the log has taken out of the chat.
        self._removed: list[Record] = []
        self._repeats: Counter[str] = Counter()

    @staticmethod
    def places() -> list[Path]:
        chats = _in_storage("workspaceStorage/*/chatSessions")
        return [*chats, *_in_storage("globalStorage/emptyWindowChatSessions")]

    @staticmethod
    def companions(path: Path) -> list[Path]:
        if path.parent.name != "transcripts":
            return []
        chats = path.parent.parent.parent / "chatSessions"
        files = (chats / f"{path.stem}{suffix}" for suffix in (".jsonl", ".json"))
        return [*filter(Path.is_file, files)][:1]

    @staticmethod
    def recognises(record: Record) -> bool:
        if record.get("type") == "session.start":
            return "vscodeVersion" in mapping(record.get("data"))
        chat = mapping(record.get("v")) if record.get("kind") == _INITIAL else record
        marks = ("responderUsername", "initialLocation", "creationDate")
        return isinstance(chat.get("requests"), list) and any(mark in chat for mark in marks)

    @property
    def is_settled(self) -> bool:
        """A later line may change any earlier turn, so the file is always read whole."""
        return False

    def events(self, record: Record) -> Iterator[Event]:
        if "type" in record:
            self.deletes_undone_turns = False
            events = [*super().events(record)]
            yield from [] if self._has_own_file else map(self._with_shared_key, events)
        elif "requests" in record or record.get("kind") == _INITIAL:
            self._chat = record if "requests" in record else mapping(record.get("v"))
        elif record.get("kind") in (_SET, _PUSH, _DELETE):
            try:
                self._apply(record)
            except (LookupError, TypeError, ValueError):
                yield Unknown("change that fits nowhere")
        else:
            yield Unknown(str(record.get("kind")))

    def last_events(self) -> Iterator[Event]:
        if not self._chat:
            return
        standing = mappings(self._chat.get("requests"))
        first = next(iter(standing or self._removed), {})
        # An exported chat has no id of its own.
        named = string(self._chat.get("sessionId") or _metadata(first).get("sessionId"))
        self.session.thread = named or digest(first.get("requestId"))
        ids = {string(request.get("requestId")) for request in standing}
        removed = [one for one in self._removed if string(one.get("requestId")) not in ids]
        for number, request in enumerate([*standing, *removed]):
            # An undone request stays until the next prompt, so that it can be redone.
            undo = request.get("shouldBeRemovedOnSend") or request.get("isHidden")
            is_undone = number >= len(standing) or bool(
                undo and not mapping(undo).get("afterUndoStop")
            )
            self.note_time(request.get("timestamp") or self._chat.get("creationDate"))
            yield Linked()
            is_last = number == len(standing) - 1
            yield from map(self._with_shared_key, _exchange(request, is_last))
            if is_undone:
                yield Undone(steps=1)

    @property
    def complete_until(self) -> str:
        """The hooks' transcript may be ahead of the chat's file."""
        last = next(reversed(mappings(self._chat.get("requests"))), {})
        return str(last.get("timestamp") or "")

    def answers(self, arguments: object, output: str) -> Answers:
        asked = {string(one.get("header")): one for one in questions_in(arguments)}
        return [
            explained(asked.get(header, {"question": header}), _answer(answer))
            for header, answer in mapping(mapping(decoded(output)).get("answers")).items()
        ]

    def _apply(self, change: Record) -> None:
        *path, name = change["k"]
        if [*path, name][0] != "requests":
            return
        holder: Any = self._chat
        for step in path:
            holder = holder[step]
        if change["kind"] != _PUSH:
            if len(path) < 2:
                self._removed += mappings([holder[name]] if path else holder[name])
            holder[name] = change.get("v")
            return
        items = mapping(holder).get(name) or []
        kept = change.get("i", len(items))
        if not path:
            self._removed += mappings(items[kept:])
        items[kept:] = change.get("v") or []
        holder[name] = items

    def _with_shared_key(self, event: Event) -> Event:
        """The two files have no id in common but a call's."""
        if not isinstance(event, Said | Called | Returned):
            return event
        text = event.text.strip() if isinstance(event, Said) else event.call_id
        name = digest(type(event).__name__, getattr(event, "role", ""), text)
        self._repeats[name] += 1
        return event._replace(key=digest(self.thread, name, self._repeats[name]))


def _metadata(request: Record) -> Record:
    return mapping(mapping(request.get("result")).get("metadata"))


def _exchange(request: Record, is_last: bool) -> Iterator[Event]:
    # The others are a terminal's notice, and a press of a button such as "Continue".
    if not (request.get("isSystemInitiated") or request.get("confirmation")):
        yield Said("", "user", text_of(request.get("message")))
    if is_last and mapping(request.get("modelState")).get("value") in _UNFINISHED:
        return
    parts, about = mappings(request.get("response")), _metadata(request)
    if rounds := mappings(about.get("toolCallRounds")):
        yield from _as_sent(rounds, mapping(about.get("toolCallResults")), parts)
    else:
        yield from _as_shown(parts)


def _as_sent(rounds: list[Record], results: Record, parts: list[Record]) -> Iterator[Event]:
    """Copilot's record of what passed between it and the model."""
    shown = {_call_id(part.get("toolCallId")): part for part in parts if "toolCallId" in part}
    for one in rounds:
        yield Said("", "assistant", string(one.get("response")))
        for call in mappings(one.get("toolCalls")):
            call_id, tool = _call_id(call.get("id")), string(call.get("name"))
            yield Called("", call_id, tool, decoded(call.get("arguments")))
            result = _result(call_id, shown.get(call_id, {}))
            sent = _rendered(mapping(results.get(string(call.get("id")))).get("content"))
            output = without(sent, "PreToolUse-context", "PostToolUse-context") or result.output
            failed = result.failed or bool(_EXIT_STATUS.search(output[-100:]))
            yield Returned("", call_id, output, failed, REPORT if tool == "runSubagent" else "")
    if not results:
        yield from _as_shown([one for one in parts if one.get("kind") == "questionCarousel"])


def _as_shown(parts: list[Record]) -> Iterator[Event]:
    """For a response that was cut short, or is not Copilot's."""
    text = ""
    for part in parts:
        kind = part.get("kind")
        if kind is None:
            text += string(part.get("value"))
        elif kind == "inlineReference":
            text += f"`{_reference(part)}`"
        elif kind == "questionCarousel":
            given = mapping(part.get("data"))
            words = answers_text(
                (_markdown(one.get("message") or one.get("title")), _answer(given.get(name)))
                for one in mappings(part.get("questions"))
                if (name := string(one.get("id")))
            )
            yield Said("", "assistant", text)
            yield Said("", "user", words, ANSWER)
            text = ""
        elif kind == "toolInvocationSerialized" and not part.get("subAgentInvocationId"):
            call_id = _call_id(part.get("toolCallId"))
            yield Said("", "assistant", text)
            yield Called("", call_id, string(part.get("toolId")), _arguments(part))
            yield _result(call_id, part)
            text = ""
    yield Said("", "assistant", text)


def _call_id(value: object) -> str:
    return string(value).partition(_CALL_SUFFIX)[0]


def _markdown(value: object) -> str:
    return string(value) or string(mapping(value).get("value"))


def _reference(part: Record) -> str:
    target = mapping(part.get("inlineReference"))
    path = string(target.get("path") or mapping(target.get("uri")).get("path"))
    return string(part.get("name") or target.get("name")) or path.rpartition("/")[2]


def _arguments(part: Record) -> object:
    details = mapping(part.get("toolSpecificData"))
    if command := mapping(details.get("commandLine")).get("original") or details.get("command"):
        return {"command": command}
    if given := mapping(part.get("resultDetails")).get("input"):
        return decoded(given)
    uris = mapping(mapping(part.get("invocationMessage")).get("uris")).values()
    files = [mapping(uri).get("fsPath") or mapping(uri).get("path") for uri in uris]
    return {"files": files} if files else _markdown(part.get("invocationMessage"))


def _result(call_id: str, part: Record) -> Returned:
    details = mapping(part.get("toolSpecificData"))
    outputs = mappings(mapping(part.get("resultDetails")).get("output"))
    output = text_of(details.get("terminalCommandOutput")) or "\n".join(
        string(one.get("value")) for one in outputs if one.get("isText")
    )
    failed = bool(mapping(details.get("terminalCommandState")).get("exitCode"))
    return Returned("", call_id, output, failed)


def _rendered(node: object) -> str:
    """A tool's result is text, or a tree of elements with text at its leaves."""
    if isinstance(node, list):
        return "".join(map(_rendered, node))
    if not isinstance(node, dict):
        return string(node)
    inner = node.get("text") or node.get("value") or node.get("node") or node.get("children")
    return "\n" * bool(node.get("lineBreakBefore")) + _rendered(inner)


def _answer(given: object) -> str:
    names = ("selected", "selectedValue", "selectedValues", "freeText", "freeformValue")
    values = [mapping(given).get(name) for name in names] if isinstance(given, dict) else [given]
    lines = (
        ", ".join(map(string, one)) if isinstance(one, list) else string(one) for one in values
    )
    return "\n".join(line for line in lines if line and not line.startswith(_NOBODY_THERE))


VSCODE = Agent(
    VSCodeChat.agent,
    "VS Code",
    _settings,
    VSCodeHooks(),
    VSCodeChat,
    instructions=COPILOT.instructions,
    home_variables=COPILOT.home_variables,
)
