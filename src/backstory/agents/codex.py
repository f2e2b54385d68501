"""Codex CLI: a rollout of `{timestamp, type, payload}` lines.

Turns have no ids, and a fork replays its parent's with new times. So a prompt is known by its
text and the prompts before it, back to the first session of the family, and any other turn by its
text and the prompt it answers.
"""

import re
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from backstory import limits
from backstory.agents.agent import (
    Agent,
    HookList,
    InstructionFiles,
    Launch,
    Settings,
    hook_group,
    plain_server,
)
from backstory.agents.events import (
    ANSWER,
    PLAN,
    Called,
    Dropped,
    Event,
    Linked,
    Reader,
    Record,
    Returned,
    Said,
    Undone,
    Unknown,
    decoded,
    digest,
    mapping,
    mappings,
    string,
    text_of,
)
from backstory.agents.hook_events import HookDialect, ToolResult, outcome_in
from backstory.agents.profiles import folder_in
from backstory.agents.words import (
    Answers,
    answers_text,
    explained,
    listed_in,
    questions_in,
    request_in,
)
from backstory.checkout.refs import normalise_remote

_BOOKKEEPING = (
    "world_state",
    "token_usage_record",
    "inter_agent_communication",
    "inter_agent_communication_metadata",
)
_UNSPOKEN_ITEMS = (
    "additional_tools",
    "agent_message",
    "compaction",
    "context_compaction",
    "ghost_snapshot",
    "image_generation_call",
    "reasoning",
    "tool_search_call",
    "tool_search_output",
)
_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "web_search_call")
# Codex passes its own context to the model as parts of the user's messages.
_CONTEXT = re.compile(
    r"\s*(?:<(\w+_\w+|skill)\b.*</\1>\s*\Z|</?image\b[^>]*>\s*\Z|# AGENTS\.md instructions"
    r"|Another language model started to solve this problem"
    r"|Warning: (?:apply_patch was requested|The maximum number of unified exec))",
    re.DOTALL,
)
# An approved plan is sent as a prompt.
_CARRIED_PLAN = re.compile(
    r"PLEASE IMPLEMENT THIS PLAN:\n|A previous agent produced the plan below [^\n]*\n"
)
_QUESTION_REPLY = "send_user_message_question_reply"
_SCRIPTED = ("codex_exec", "codex_sdk")
# Subagents that Codex starts for its own purposes, such as approving a command.
_HOUSEKEEPING = ("guardian", "compact", "memory_consolidation")
_EXIT_STATUS = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)$", re.MULTILINE)
_SCRIPT_TOOL = "exec"
# The thread's id and, in a file that an undo started, an id of its own.
_ROLLOUT = re.compile(r"rollout-[\d-]{10}T[\d-]{8}-([0-9a-f-]{36})(?:_([0-9a-f-]{36}))?")


def _settings() -> Settings:
    hooks = HookList(_home() / "hooks.json", _hooks)
    step = "type /hooks and trust Backstory's hooks. Until then it skips them without a word."
    config = _home() / "config.toml"
    return Settings(_home(), config, "toml", "mcp_servers", _server, hooks, step=step)


def _server(launch: Launch) -> Record:
    """Codex passes on hardly any variable unless it is named."""
    # A server that misses Codex's own ten seconds, as on a busy machine, is lost for the session.
    more = {"env_vars": list(launch.passed_on), "startup_timeout_sec": 20 + launch.hook_seconds}
    return plain_server(launch) | more


def _hooks(launch: Launch) -> dict[str, Record]:
    def tool(event: str, *fields: str, matcher: str = "") -> dict[str, Record]:
        return {event: hook_group(launch.hook_tool(Codex.agent, event, *fields), matcher)}

    # Naming a field that an event lacks is an error here. A compaction is followed by a start.
    call = ("tool_name", "tool_input", "tool_response")
    return {
        **tool("SessionStart", "source"),
        **tool("SubagentStart", "agent_id"),
        **tool("UserPromptSubmit", "prompt"),
        **tool("PostToolUse", *call, matcher="Bash|apply_patch"),
        **tool("Stop"),
    }


def _home() -> Path:
    return folder_in("CODEX_HOME") or Path.home() / ".codex"


class CodexHooks(HookDialect):
    def recognises(self, payload: Record) -> bool:
        is_rollout = "rollout-" in string(payload.get("transcript_path"))
        return "hook_event_name" in payload and ("turn_id" in payload or is_rollout)

    def standard(self, payload: Record) -> Record:
        """A subagent's events bear its parent's session, and a rollout named for its own."""
        own = _ROLLOUT.search(string(payload.get("transcript_path")))
        is_subagent = own and own[1] != payload.get("session_id")
        return {"agent_id": own[1]} | payload if own and is_subagent else payload

    def outcome(self, payload: Record) -> ToolResult:
        return ToolResult(text_of(payload.get("tool_response")), failed=None)


class Codex(Reader):
    agent = "codex"
    question_tools = ("request_user_input",)
    _last_reply = Said("", "", "")

    @staticmethod
    def places() -> list[Path]:
        return [_home() / "sessions", _home() / "archived_sessions"]

    @staticmethod
    def recognises(record: Record) -> bool:
        kinds = ("session_meta", "response_item", "event_msg", "turn_context", *_BOOKKEEPING)
        # The earliest rollouts hold bare items, after a header.
        is_bare = record.get("type") in _CALLS or "record_type" in record
        return is_bare or ("payload" in record and record.get("type") in kinds)

    @staticmethod
    def earlier_files(path: Path) -> list[Path]:
        named = _ROLLOUT.match(path.name)
        if not named or not named[2]:
            return []
        # They are filed by day, until they are archived.
        top = next((up for up in path.parents[:4] if up.name == "sessions"), path.parent)
        found = (file for file in top.rglob(f"rollout-*-{named[1]}*") if file.name < path.name)
        return sorted(found, key=lambda file: file.name)

    def answers(self, arguments: object, output: str) -> Answers:
        given, found = mapping(mapping(decoded(output)).get("answers")), []
        for question in questions_in(arguments):
            text = text_of(mapping(given.get(string(question.get("id")))).get("answers"))
            text = re.sub(r"(?m)^(?:user_note: |None of the above\n)", "", text)
            found.append(explained(question, "(secret)" if question.get("isSecret") else text))
        return found

    def events(self, record: Record) -> Iterator[Event]:
        marks, ordinal = self.session.marks, record.get("ordinal")
        if "family" not in marks:
            marks["family"] = self.stand_in_for_header(record)
        # What is passed over is still read, since the keys of later turns depend on it.
        events = list(self._events(record))
        if "housekeeping" in marks:
            turns = (event for event in events if isinstance(event, Said | Called))
            yield from (Dropped(turn.key, self.session.thread) for turn in turns)
        elif not isinstance(ordinal, int):
            yield from events
        elif ordinal >= int(marks.get("first_own", 0)):
            yield from self._placed(record, ordinal, events)

    def _placed(self, record: Record, ordinal: int, events: list[Event]) -> Iterator[Event]:
        """An undo starts a new file, whose header says where it leaves an earlier one."""
        named = self._named
        if named and named[2] and record.get("type") == "session_meta":
            base = mapping(mapping(record.get("payload")).get("history_base"))
            end = base.get("end_ordinal_exclusive")
            if not base:
                yield Undone(steps=sys.maxsize)
            elif isinstance(end, int):
                yield Linked(parent=f"{base.get('thread_id')}:{end - 1}")
        yield from events
        if named:
            yield Linked(f"{named[2] or named[1]}:{ordinal}", starts_step=False)

    @cached_property
    def _named(self) -> re.Match[str] | None:
        return _ROLLOUT.match(self.path.name)

    def _events(self, record: Record) -> Iterator[Event]:
        kind, payload = string(record.get("type")), mapping(record.get("payload"))
        self.note_time(record.get("timestamp") or record.get("created_at"))
        if kind == "session_meta":
            self._begin(payload)
        elif kind == "turn_context":
            self._move_to(string(payload.get("cwd")))
        elif kind == "response_item":
            yield from self._item(payload)
        elif kind == "event_msg":
            item = mapping(payload.get("item"))
            if payload.get("type") == "user_message":
                yield from self._prompt(payload.get("message"))
            elif payload.get("type") == "item_completed" and item.get("type") == "UserMessage":
                yield from self._prompt(item.get("content"))
            elif payload.get("type") == "item_completed":
                yield from self._step(item)
            elif payload.get("type") == "thread_rolled_back":
                self.session.marks["undone"] = ""
                yield Undone(
                    steps if type(steps := payload.get("num_turns")) is int and steps > 0 else 0
                )
        elif kind == "compacted":
            # The summary is first recorded as if it were a reply.
            summary = self._last_reply.text.strip()
            if summary and string(payload.get("message")).strip().endswith(summary):
                yield Dropped(self._last_reply.key)
        elif "payload" not in record:
            yield from self._item(record)
        elif kind not in _BOOKKEEPING:
            yield Unknown(kind)

    def _move_to(self, folder: str) -> None:
        """The header's remote is that of the folder in which the session began."""
        session = self.session
        if folder and session.folder and not Path(folder).is_relative_to(session.folder):
            session.repository = ""
        session.folder = folder or session.folder

    def _begin(self, meta: Record) -> None:
        """A fork's own header comes first, and those of its ancestors follow."""
        session = self.session
        if not session.thread:
            session.thread = string(meta.get("id"))
            session.branch = string(mapping(meta.get("git")).get("branch"))
            url = string(mapping(meta.get("git")).get("repository_url"))
            session.repository = normalise_remote(url[: limits.NAME_CHARACTERS]) or ""
            is_exec = meta.get("source") == "exec" or meta.get("thread_source") == "automation"
            session.is_scripted = is_exec or string(meta.get("originator")).startswith(_SCRIPTED)
            self._note_parent(meta)
        session.folder = session.folder or string(meta.get("cwd"))
        if "prompt" not in session.marks:
            session.marks["family"] = digest(meta.get("forked_from_id") or meta.get("id"))

    def _note_parent(self, meta: Record) -> None:
        session, source = self.session, mapping(meta.get("source")).get("subagent")
        if mapping(source).get("other", source) in _HOUSEKEEPING:
            session.marks["housekeeping"] = ""
            return
        spawn = mapping(mapping(source).get("thread_spawn"))
        session.parent = string(meta.get("parent_thread_id") or spawn.get("parent_thread_id"))
        # A subagent's file begins with a copy of its parent's turns.
        if type(first := meta.get("subagent_history_start_ordinal")) is int:
            session.marks["first_own"] = str(first)

    def _step(self, item: Record) -> Iterator[Event]:
        """What a script did. The first step takes the script's place, and so its key."""
        marks, item_id = self.session.marks, string(item.get("id"))
        is_scripted = "script" in marks or item_id.startswith(f"{_SCRIPT_TOOL}-")
        if is_scripted and (step := _step_of(item)):
            tool, arguments, output = step
            key = marks.pop("script_key", None) or digest(marks.get("prompt"), item_id, tool)
            yield Called(key, key, tool, arguments)
            yield Returned(key, key, output, failed=bool(item.get("exit_code")))

    def _item(self, item: Record) -> Iterator[Event]:
        kind, call_id = string(item.get("type")), string(item.get("call_id"))
        content = item.get("content") or item.get("message")
        if item.get("role") == "user":
            yield from self._prompt(content)
        elif item.get("role") == "assistant":
            text = text_of(content)
            self._last_reply = Said(self._answer_key(text), "assistant", text)
            yield self._last_reply
        elif kind in _CALLS:
            name = string(item.get("name") or mapping(item.get("function")).get("name"))
            tool = "__".join(filter(None, (string(item.get("namespace")).rstrip("_"), name)))
            given = item.get("arguments") or item.get("input") or item.get("action")
            key = self._answer_key(call_id or given)
            if tool == _SCRIPT_TOOL:
                self.session.marks.update(script=call_id, script_key=key)
            yield Called(key, call_id, tool or kind.removesuffix("_call"), decoded(given))
        elif kind in ("function_call_output", "custom_tool_call_output"):
            key, marks = self._answer_key((kind, call_id)), self.session.marks
            if marks.get("script") == call_id:
                del marks["script"]
                if not marks.pop("script_key", None):
                    return  # its steps have said it better
            yield Returned(key, call_id, *_result_of(item.get("output")))
        elif kind != "message" and kind not in _UNSPOKEN_ITEMS:
            yield Unknown(kind)

    def _prompt(self, content: object) -> Iterator[Event]:
        parts = [*map(text_of, content if isinstance(content, list) else [content])]
        text = "\n".join(part for part in parts if part and not _CONTEXT.match(part))
        # Each prompt is recorded twice, as an event and as an item, in either order.
        words, marks = digest("".join(text.split())), self.session.marks
        if not text.strip():
            yield from self._wordless(content, "".join(parts).strip())
            return
        was_undone = marks.pop("undone", None) is not None
        if marks.get("unanswered") != words:
            marks["prompt"] = self._answer_key(words)
            marks["unanswered"] = words
            marks.pop("script", None)
        elif not was_undone:
            return
        else:
            # Sent again as it was, so it has the same key, and its mark must be looked at again.
            yield Undone(steps=0)
        yield Linked()
        if plan := _CARRIED_PLAN.match(text):
            yield Said(marks["prompt"], "assistant", text[plan.end() :], PLAN)
        elif request := request_in(text):
            yield Said(marks["prompt"], "user", request)
        else:
            yield Dropped(marks["prompt"])

    def _wordless(self, content: object, context: str) -> Iterator[Event]:
        """An undo counts a late answer, or an image alone, as a prompt."""
        if context.startswith(f"<{_QUESTION_REPLY}>"):
            replies = listed_in(context, _QUESTION_REPLY)
            text = answers_text(
                (string(r.get("question")), string(r.get("answer"))) for r in replies
            )
            key = digest(self.session.marks.get("prompt"), _QUESTION_REPLY, text)
            yield Linked(key)
            yield Said(key, "user", text, ANSWER)
        elif any(part.get("type") == "input_image" for part in mappings(content)):
            yield Linked()

    def _answer_key(self, content: object) -> str:
        marks = self.session.marks
        marks.pop("unanswered", None)
        return digest(marks.get("prompt") or marks["family"], content)


def _step_of(item: Record) -> tuple[str, object, str] | None:
    """The tool, its arguments and its output."""
    match item.get("type"):
        case "CommandExecution":
            command = item.get("command")
            if isinstance(command, list) and command[-2:-1] in (["-lc"], ["-c"], ["-Command"]):
                command = command[-1]
            return "exec_command", {"cmd": command}, string(item.get("aggregated_output"))
        case "FileChange":
            changes = mapping(item.get("changes"))
            edits = [mapping(change) for change in changes.values()]
            moved = [edit["move_path"] for edit in edits if edit.get("move_path")]
            patch = text_of([edit.get("unified_diff") or edit.get("content") for edit in edits])
            output = text_of([item.get("stdout"), item.get("stderr")])
            return "apply_patch", {"files": [*changes, *moved], "patch": patch}, output
        case "McpToolCall":
            tool = f"mcp__{string(item.get('server'))}__{string(item.get('tool'))}"
            result, error = mapping(item.get("result")), mapping(item.get("error"))
            return (
                tool,
                item.get("arguments"),
                text_of([result.get("content"), error.get("message")]),
            )
    return None


def _result_of(output: object) -> tuple[str, bool]:
    """A tool's output and whether it failed. Some versions, and scripts, wrap both in JSON."""
    texts, failed = [], False
    for part in output if isinstance(output, list) else [output]:
        text = text_of(part)
        wrapper = mapping(decoded(text or part))
        texts.append(string(wrapper.get("output")) or text)
        status = wrapper.get("exit_code") or mapping(wrapper.get("metadata")).get("exit_code")
        failed = failed or bool(status) or bool(outcome_in(text[:500], _EXIT_STATUS).failed)
    return text_of(texts), failed


CODEX = Agent(
    Codex.agent,
    "Codex",
    _settings,
    CodexHooks(),
    Codex,
    "codex resume {}",
    InstructionFiles(("AGENTS.override.md",), ("AGENTS.md",)),
    home_variables=("CODEX_HOME",),
)
