"""Gemini CLI: a header, then messages that a later line may repeat, extend or take back.

Older versions wrote one JSON document, with the messages inside the header.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from hashlib import sha256
from pathlib import Path
from typing import ClassVar

from backstory.agents.agent import (
    SERVER_NAME,
    Agent,
    HookList,
    InstructionFiles,
    Launch,
    OwnFile,
    Settings,
    hook_group,
    plain_server,
)
from backstory.agents.events import (
    REPORT,
    Called,
    Dropped,
    Event,
    Linked,
    Reader,
    ReaderState,
    Record,
    Returned,
    Said,
    Undone,
    Unknown,
    contents,
    decoded,
    digest,
    key_of,
    mapping,
    mappings,
    string,
    text_of,
    without,
)
from backstory.agents.hook_events import HookDialect, Moment, ToolResult, outcome_in
from backstory.agents.profiles import folder_in
from backstory.agents.words import Answers, explained, questions_in, reason_in

_ROLES = {"user": "user", "gemini": "assistant", "model": "assistant"}
_NOTICES = ("info", "error", "warning")
_SUMMARY = "<state_snapshot>"
# Files that the user names with @ are appended to the prompt after this line.
REFERENCED_FILES = "--- Content from referenced files ---"
_ADDED = ("state_snapshot", "session_context", "hook_context", "loaded_context")
_CANNED = (
    "Got it. Thanks for the additional context!",
    "Got it. Thanks for the context!",
    "System: Please continue.",
    "Please continue.",
)
_NOTICE_STARTS = (
    "This is the Gemini CLI. We are setting up the context",
    "A previously backgrounded execution has completed",
    "System: Potential loop detected",
)
# What is typed while the agent works comes with instructions for the model.
_STEERING = re.compile(r"User (?:steering update|hints):\n<user_input>(.*)</user_input>", re.DOTALL)
_REFUSAL = re.compile(
    r"Plan rejected\. User feedback: (.*)\n\nThe plan is stored at: .*", re.DOTALL
)
_PROCESS_GROUP = re.compile(r"^Process Group PGID: .*", re.MULTILINE)
_EXIT_STATUS = re.compile(r"^Exit Code: (-?\d+)$", re.MULTILINE)
_WRAPPER = re.compile(r"</?untrusted_context>\n?")


def _settings() -> Settings:
    file = _home() / "settings.json"
    return Settings(
        _home(),
        file,
        "jsonc",
        server=_server,
        hooks=HookList(file, _hooks, "jsonc"),
        permissions=OwnFile(_home() / "policies" / f"{SERVER_NAME}.toml", _policy),
        step="trust each project's folder when asked. It starts no server in any other.",
    )


def _server(launch: Launch) -> Record:
    """Gemini CLI withholds any variable whose name suggests a secret, unless it is named."""
    named = {name: f"${name}" for name in launch.passed_on if os.environ.get(name)}
    return plain_server(launch._replace(environment={**launch.environment, **named}))


def _hooks(launch: Launch) -> dict[str, Record]:
    tools = "read_file|replace|write_file|run_shell_command"
    hook = {"name": SERVER_NAME, "type": "command", "timeout": 1000 * launch.hook_seconds}
    return {
        event: hook_group(
            hook | {"command": launch.hook_command(event)}, tools if event == "AfterTool" else ""
        )
        for event in ("SessionStart", "BeforeAgent", "AfterTool", "AfterAgent")
    }


def _policy(launch: Launch) -> str:
    return (
        "# Written by `backstory install`: these tools only read.\n"
        f'[[rule]]\nmcpName = "{SERVER_NAME}"\ntoolName = {json.dumps(launch.reading_tools)}\n'
        'decision = "allow"\npriority = 100\n'
    )


def _home() -> Path:
    return (folder_in("GEMINI_CLI_HOME") or Path.home()) / ".gemini"


class GeminiHooks(HookDialect):
    events: ClassVar[Mapping[str, Moment]] = {
        "SessionStart": Moment.START,
        "BeforeAgent": Moment.PROMPT,
        "AfterTool": Moment.TOOL_SUCCEEDED,
        "AfterAgent": Moment.STOP,
        "PreCompress": Moment.COMPACTION,
        "SessionEnd": Moment.END,
    }

    # PreCompress fires before every request, whether or not anything is then compressed.
    compaction_mark = b"</state_snapshot>"

    def recognises(self, payload: Record) -> bool:
        event = string(payload.get("hook_event_name"))
        is_chat = "chats" in Path(string(payload.get("transcript_path"))).parts[-3:]
        return event in self.events and (is_chat or event not in HookDialect.events)

    def standard(self, payload: Record) -> Record:
        # With no terminal, what a hook said at the start is put before the first prompt.
        return payload | {"prompt": without(string(payload.get("prompt")), "hook_context").strip()}

    def outcome(self, payload: Record) -> ToolResult:
        response = mapping(payload.get("tool_response"))
        outcome = outcome_of(text_of(response.get("llmContent")))
        return outcome._replace(failed=outcome.failed or bool(response.get("error")))


class Gemini(Reader):
    agent = "gemini"
    question_tools = ("ask_user",)

    def __init__(self, path: Path, session: ReaderState) -> None:
        super().__init__(path, session)
        # The keys from a summary onwards, until it is known whether they were copies.
        self._since_summary: list[str] = []

    @property
    def is_settled(self) -> bool:
        return not self._since_summary

    @staticmethod
    def places() -> list[Path]:
        return sorted(_home().glob("tmp/*/chats"))

    @staticmethod
    def recognises(record: Record) -> bool:
        turns = mappings(record.get("history"))
        # Other agents' files have a session and a start too, and keep their turns in other lists.
        lists = {name for name, value in record.items() if isinstance(value, list)}
        is_bare = "startTime" in record and lists <= {"messages", "history", "directories"}
        is_header = "sessionId" in record and ("projectHash" in record or is_bare)
        return is_header or any("parts" in turn for turn in turns)

    def events(self, record: Record) -> Iterator[Event]:
        if "$rewindTo" in record:
            yield Undone(id=self._key(record["$rewindTo"]))
        elif "$set" in record:
            # The history is rewritten to shorten it, so only what is newer can add anything.
            messages = mappings(mapping(record["$set"]).get("messages"))
            if not any(_SUMMARY in text_of(message.get("content")) for message in messages):
                for message in messages:
                    if string(message.get("timestamp")) > self.session.time:
                        yield from self._message(message)
        elif self.recognises(record):
            self._begin(record)
            for message in mappings(record.get("messages") or record.get("history")):
                yield from self._message(message)
        elif "$patch" in record:
            # Compaction writes the turns that it keeps again, under new ids, and removes the old.
            if mapping(record["$patch"]).get("removeIds"):
                yield from map(Dropped, self._since_summary)
                self._since_summary.clear()
        else:
            yield from self._message(record)

    def answers(self, arguments: object, output: str) -> Answers:
        given = mapping(mapping(decoded(output.strip())).get("answers"))
        numbered = enumerate(questions_in(arguments))
        return [explained(one, string(given.get(str(number)))) for number, one in numbered]

    def _begin(self, header: Record) -> None:
        session, started = self.session, header.get("startTime") or header.get("start_time")
        session.thread = string(header.get("sessionId")) or session.thread
        session.folder = session.folder or _project_root(self.path, header.get("projectHash"))
        if header.get("kind") == "subagent" and self.path.parent.name != "chats":
            session.parent = self.path.parent.name
        first = mappings(header.get("messages") or header.get("history"))[:1]
        start = started or session.thread or self.stand_in_for_header(first)
        session.marks.setdefault("start", digest(start))
        self.note_time(started)

    def _message(self, message: Record) -> Iterator[Event]:
        kind = string(message.get("type") or message.get("role"))
        if kind not in _ROLES:
            if kind not in _NOTICES:
                yield Unknown(kind)
            return
        self.note_time(message.get("timestamp") or message.get("ts"))
        text = text_of(
            message.get("displayContent") or message.get("content") or message.get("parts")
        )
        key = self._key(message.get("id") or (self.session.time, text))
        # Only what a model has just said names the model.
        if "model" in message:
            self._since_summary.clear()
        elif self._since_summary or (kind == "user" and text.lstrip().startswith(_SUMMARY)):
            self._since_summary.append(key)
        words = without(text, *_ADDED).partition(REFERENCED_FILES)[0].strip()
        words = steering[1] if (steering := _STEERING.match(words)) else words
        yield Linked(key)
        if words in _CANNED or words.startswith(_NOTICE_STARTS) or (text and not words):
            yield Dropped(key)
        else:
            yield Said(key, _ROLES[kind], words)
        for number, call in enumerate(mappings(message.get("toolCalls"))):
            yield from _call(f"{key}#{number}", call)

    def _key(self, identifier: object) -> str:
        return key_of(identifier, self.session.marks.get("start"))


def _call(key: str, call: Record) -> Iterator[Event]:
    tool, arguments = string(call.get("name")), call.get("args")
    yield Called(key, key, tool, arguments)
    if tool == "complete_task" and call.get("status") == "success":
        # A subagent hands in its report under names that its definition chose.
        parts = [mapping(part).values() or [part] for part in mapping(arguments).values()]
        yield Returned(key, key, text_of([[*part] for part in parts]), kind=REPORT)
        return
    texts = [text_of(call.get("result"))]
    for part in mappings(call.get("result")):
        response = mapping(mapping(part.get("functionResponse")).get("response"))
        texts += [text_of(response.get(name)) for name in ("output", "content", "error")]
    output, failed = outcome_of(text_of(texts) or string(call.get("resultDisplay")))
    reason = reason_in(output, _REFUSAL) if tool == "exit_plan_mode" else ""
    yield Returned(key, key, output, bool(failed), reason=reason)


def outcome_of(output: str) -> ToolResult:
    output = without(output, "hook_context")
    output = _WRAPPER.sub("", output)
    # A search for a line's start is slow, and most output has neither line.
    output = _PROCESS_GROUP.sub("", output) if "PGID: " in output else output
    return (
        outcome_in(output, _EXIT_STATUS) if "Exit Code: " in output else ToolResult(output, False)
    )


def _project_root(transcript: Path, project_hash: object) -> str:
    """Transcripts name no folder. It is noted beside `chats`, or in the list of all projects."""
    project = next((above.parent for above in transcript.parents if above.name == "chats"), None)
    known: Record = {}
    if project:
        if root := contents(project / ".project_root"):
            return root
        listed = decoded(contents(project.parent.parent / "projects.json"))
        known = mapping(mapping(listed).get("projects"))
    here = Path.cwd()
    for root in (*known, *map(str, (here, *here.parents))):
        is_listed = project is not None and known.get(root) == project.name
        if is_listed or sha256(root.encode(errors="replace")).hexdigest() == project_hash:
            return root
    return ""


GEMINI = Agent(
    Gemini.agent,
    "Gemini CLI",
    _settings,
    GeminiHooks(),
    Gemini,
    "gemini --resume {}",
    InstructionFiles(("GEMINI.md",), imports=True),
    home_variables=("GEMINI_CLI_HOME",),
)
