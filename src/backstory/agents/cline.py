"""Cline: a session is one JSON document beside its manifest. Its earlier extension kept tasks."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from backstory.agents.agent import (
    Agent,
    InstructionFiles,
    Launch,
    Settings,
    app_folder,
    plain_server,
    plugin_file,
)
from backstory.agents.events import (
    ANSWER,
    LISTED,
    Called,
    Event,
    Reader,
    ReaderState,
    Record,
    Restarted,
    Returned,
    Said,
    Unknown,
    contents,
    decoded,
    digest,
    files_named,
    is_plain_name,
    key_of,
    mapping,
    mappings,
    object_in,
    string,
    text_of,
    without,
)
from backstory.agents.hook_events import HookInput, PluginHooks
from backstory.agents.profiles import folder_in
from backstory.agents.words import Answers, answers_text

_HOME, _DATA, _SESSIONS = "CLINE_DIR", "CLINE_DATA_DIR", "CLINE_SESSION_DATA_DIR"
_MESSAGES, _TASK = ".messages.json", "ui_messages.json"
_EDITORS = ("Code*", "Cursor", "VSCodium", "Windsurf")
_WRAPPER = re.compile(r"</?user_(?:input|command)\b[^>\n]*>")
_NOT_TYPED = ("[TASK RESUMPTION]", "The user approved switching to act mode.", "<hook_context")
_START_IN_ID = re.compile(r"(\d{13})_")
_FOLDER = re.compile(r"^# Current Working Directory \(((?:/|[A-Za-z]:).*)\) Files$", re.MULTILINE)
_REPLIES = ("text", "completion_result", "plan_mode_respond", "act_mode_respond", "followup")
_PROMPTS = ("task", "user_feedback")
_CALLS = ("command", "tool", "use_mcp_server")
_OUTPUTS = ("command_output", "mcp_server_response")


def _home() -> Path:
    return folder_in(_HOME) or Path.home() / ".cline"


def _data() -> Path:
    return folder_in(_DATA) or _home() / "data"


def _sessions() -> Path:
    return folder_in(_SESSIONS) or _data() / "sessions"


def _settings() -> Settings:
    config = _data() / "settings" / "cline_mcp_settings.json"
    plugin = plugin_file(_home() / "plugins", Cline.agent)
    return Settings(_home(), config, server=_server, hooks=plugin)


def _server(launch: Launch) -> Record:
    # Its default for a request. Unless it is given, Cline waits only ten seconds for a start.
    return plain_server(launch) | {"timeout": 60}


class ClineHooks(PluginHooks):
    def read(self, given: HookInput, payload: Record) -> HookInput:
        given = super().read(given, payload)
        name = given.session or ""
        file = _sessions() / name / f"{name}{_MESSAGES}" if is_plain_name(name) else None
        return given._replace(transcript=file, prompt=_typed(given.prompt))


class Cline(Reader):
    agent = "cline"
    deletes_undone_turns = True
    question_tools = ("ask_question",)

    def __init__(self, path: Path, session: ReaderState) -> None:
        super().__init__(path, session)
        # A session that is restored goes on as a new one, and compaction may shorten it.
        self.deletes_undone_turns = path.name == _TASK

    @staticmethod
    def places() -> list[Path]:
        storage = "User/globalStorage/saoudrizwan.claude-dev"
        apps = app_folder("Code").parent
        tops = [_data(), *(top for name in _EDITORS for top in apps.glob(f"{name}/{storage}"))]
        tasks = (file for top in tops for file in top.glob(f"tasks/*/{_TASK}"))
        return [*_sessions().glob(f"*/*{_MESSAGES}"), *tasks]

    @staticmethod
    def recognises(record: Record) -> bool:
        first = next(iter(mappings(record.get(LISTED))), {})
        is_task = first.get("type") == "say" and first.keys() >= {"ts", "say"}
        return is_task or record.keys() >= {"version", "updated_at", "agent", "messages"}

    @property
    def is_settled(self) -> bool:
        """The file is rewritten whole."""
        return False

    def events(self, record: Record) -> Iterator[Event]:
        if LISTED in record:
            yield from self._task(mappings(record[LISTED]))
            return
        origin, session, folder = mapping(record.get("origin")), self.session, self.path.parent
        own, _, subagent = string(record.get("sessionId")).partition("__")
        self.note_thread(origin.get("parentThreadId") or own, origin.get("subagent") or subagent)
        name = session.parent or session.thread
        manifest = object_in(folder / f"{name}.json") if is_plain_name(name) else {}
        about = mapping(manifest.get("metadata"))
        session.folder = string(manifest.get("cwd"))
        session.branch = string(mapping(about.get("git")).get("branch"))
        is_scripted = manifest.get("interactive") is False or origin.get("mode") == "automation"
        session.is_scripted = is_scripted
        if not session.parent and is_plain_name(source := _restored_from(folder, about)):
            yield Restarted(folder.with_name(source) / f"{source}{_MESSAGES}")
        # What Cline imported from another agent is read from that agent's transcript.
        imported = mapping(about.get("importedFrom"))
        copied_until = _milliseconds(string(imported.get("importedAt")))
        for message in mappings(record.get("messages")):
            self.note_time(time := message.get("ts"))
            if not copied_until or (isinstance(time, int) and time > copied_until):
                yield from self._message(message)

    def answers(self, arguments: object, output: str) -> Answers:
        # With nobody to ask, Cline takes the first option. An error is a JSON object.
        is_persons = not self.session.is_scripted and "error" not in mapping(decoded(output))
        return [(string(mapping(arguments).get("question")), output)] if is_persons else []

    def _message(self, message: Record) -> Iterator[Event]:
        role, content = string(message.get("role")), message.get("content")
        about, text = mapping(message.get("metadata")), text_of(content)
        # A fork copies a message with its id and time.
        key = key_of(message.get("id"), message.get("ts"), role, message.get("id") or content)
        is_programs = about.get("displayRole") not in (None, role) or about.get("displayOnly")
        if role not in ("user", "assistant"):
            yield Unknown(role)
        elif not is_programs and not (role == "user" and about.get("kind")):
            yield Said(key, role, _typed(text) if role == "user" else text)
        for number, block in enumerate(mappings(content)):
            if block.get("type") == "tool_use":
                yield from _call(f"{key}#{number}", block)
            elif block.get("type") == "tool_result" and block.get("name") != "submit_and_exit":
                yield _result(f"{key}#{number}", block)

    def _task(self, messages: list[Record]) -> Iterator[Event]:
        """What the extension showed. Each has its own time, and `say` or `ask` for its kind."""
        self.session.thread = self.path.parent.name
        self.session.folder = _folder_of_task(self.path.parent, messages)
        call, asked = "", ""
        output: list[str] = []
        for message in messages:
            kind, text = message.get("say") or message.get("ask"), string(message.get("text"))
            if kind in _OUTPUTS:
                output.append(text)
            if message.get("partial") or not text or kind not in (*_REPLIES, *_CALLS, *_PROMPTS):
                # Once the next request is made, what the person says answers nothing.
                asked = "" if kind == "api_req_started" else asked
                continue
            if call:
                yield Returned(call, call, "\n".join(output))
            self.note_time(message.get("ts"))
            key = digest(self.agent, self.thread, message.get("ts"), kind)
            call, output, given = "", [], mapping(decoded(text))
            if kind in _CALLS:
                call = key
                yield _task_call(key, string(kind), text, given)
            elif kind in _PROMPTS or message is messages[0]:
                words = answers_text([(asked, text)])
                yield Said(key, "user", words, ANSWER if asked else "")
            else:
                text = string(given.get("question") or given.get("response")) or text
                yield Said(key, "assistant", text.removesuffix("HAS_CHANGES"))
            asked = text if kind == "followup" else ""
        if call:
            yield Returned(call, call, "\n".join(output))


def _typed(prompt: str) -> str:
    text = _WRAPPER.sub("", without(prompt, "mode_notice")).strip()
    return "" if text.startswith(_NOT_TYPED) else text


def _call(key: str, block: Record) -> Iterator[Event]:
    tool, given = string(block.get("name")), mapping(block.get("input"))
    if tool == "submit_and_exit":
        yield Said(key, "assistant", string(given.get("summary")))
        return
    if isinstance(commands := given.get("commands"), list | str):
        listed = commands if isinstance(commands, list) else [commands]
        lines = (one if isinstance(one, str) else _command_line(mapping(one)) for one in listed)
        given = {"command": "\n".join(lines)}
    elif tool == "read_files":
        given = {"files": files_named(given)}
    yield Called(key, string(block.get("id")), tool, given or block.get("input"))


def _command_line(command: Record) -> str:
    arguments = command.get("args")
    words = [command.get("command"), *(arguments if isinstance(arguments, list) else [])]
    return " ".join(map(string, words))


def _result(key: str, block: Record) -> Returned:
    """Most tools take several files or commands, and give a result for each."""
    content = block.get("content")
    parts = [one for one in mappings(content) if "success" in one]
    output = text_of([one.get("result") or one.get("error") for one in parts] or content)
    failed = any(one["success"] is False for one in parts)
    return Returned(key, string(block.get("tool_use_id")), output, failed)


def _restored_from(folder: Path, about: Record) -> str:
    """The session that this one continues from an earlier point, if any."""
    if fork := mapping(about.get("fork")):
        return string(fork.get("forkedFromSessionId")) if "beforeRunCount" in fork else ""
    if named := string(about.get("restoredFromSessionId")):
        return named
    # `/undo` names no source, but leaves its checkpoints, which are older than the session.
    started, kept = _START_IN_ID.match(folder.name), _checkpoints(about)
    time = kept[0].get("createdAt") if kept else None
    if not started or not isinstance(time, int) or time >= int(started[1]):
        return ""
    for other in sorted(folder.parent.iterdir(), reverse=True):
        if other.name < folder.name:
            theirs = mapping(object_in(other / f"{other.name}.json").get("metadata"))
            if kept[0] in _checkpoints(theirs):
                return other.name
    return ""


def _checkpoints(about: Record) -> list[Record]:
    return mappings(mapping(about.get("checkpoint")).get("history"))


def _milliseconds(time: str) -> float:
    with suppress(ValueError):
        return datetime.fromisoformat(time).timestamp() * 1000
    return 0


def _task_call(key: str, kind: str, text: str, given: Record) -> Called:
    if kind == "command":
        return Called(key, key, "execute_command", {"command": text.removesuffix("REQ_APP")})
    if kind == "tool":
        # Its `content` is the result, or the file's whole text.
        arguments = {name: given.get(name) for name in ("path", "regex", "diff")}
        return Called(key, key, string(given.get("tool")), arguments)
    tool = f"{string(given.get('serverName'))}__{string(given.get('toolName'))}"
    return Called(key, key, tool, decoded(given.get("arguments")))


def _folder_of_task(folder: Path, messages: list[Record]) -> str:
    with suppress(ValueError, RecursionError):
        tasks = mappings(
            json.loads(contents(folder.parent.with_name("state") / "taskHistory.json"))
        )
        own = next((task for task in tasks if task.get("id") == folder.name), {})
        if named := string(own.get("cwdOnTaskInitialization")):
            return named
    first = next((one for one in messages if one.get("say") == "api_req_started"), {})
    request = string(mapping(decoded(first.get("text"))).get("request"))
    found = _FOLDER.search(request.rpartition("<environment_details>")[2])
    return found[1] if found else ""


CLINE = Agent(
    Cline.agent,
    "Cline",
    _settings,
    ClineHooks(),
    Cline,
    "cline --id {}",
    InstructionFiles(("AGENTS.md", ".clinerules"), rules=(".clinerules/*.md",)),
    home_variables=(_HOME, _DATA, _SESSIONS),
)
