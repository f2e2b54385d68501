"""Claude Code: one record a line, each naming its session, folder and time."""

import re
from collections.abc import Iterator
from pathlib import Path

from backstory.agents.agent import (
    SERVER_NAME,
    Agent,
    AllowList,
    HookList,
    InstructionFiles,
    Launch,
    Settings,
    app_folder,
    hook_group,
    typed_server,
)
from backstory.agents.events import (
    ANSWER,
    PLAN,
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
    Unknown,
    inside,
    key_of,
    mapping,
    mappings,
    string,
    text_of,
    without,
)
from backstory.agents.hook_events import HookDialect
from backstory.agents.profiles import folder_in
from backstory.agents.words import Answers, answers_text, quoted_answers, reason_in, typed_part

_BOOKKEEPING = frozenset(
    {
        "agent-name",
        "ai-title",
        "api-request",
        "api-request-blob",
        "api-request-route",
        "api-request-shape",
        "atis-latch",
        "call-started",
        "cost-state",
        "custom-title",
        "file-history-snapshot",
        "last-prompt",
        "mode",
        "permission-mode",
        "pr-link",
        "progress",
        "queue-operation",
        "summary",
        "system",
        "tools-used",
        "worktree-state",
    }
)
NOT_THE_USERS = (
    "[Request interrupted by user",
    "This session is being continued from a previous",
    "Caveat: The messages below were generated",
    "Stop hook feedback:",
    "<teammate-message",
    "<agent-message",
    "<cross-session-message",
    "<scheduled-task",
    "<tick>",
)
# Who else may send a prompt, by its `origin`.
_OTHER_SENDERS = ("auto-continuation", "peer", "task-notification")
# The SDKs, `claude -p` and the GitHub action.
_SCRIPTED = ("sdk-", "claude-code-github-action")
REFUSAL = re.compile(
    r"(?:The user doesn't want to proceed with this tool use"
    r"|Permission for this tool use was denied)"
    r"\..{0,200}?[Tt]he user said:\s(?!The user wants to clarify these questions)"
    r"(.*?)(?:\n\nNote: The user's next message may contain .*)?",
    re.DOTALL,
)
_PLAN_FEEDBACK = "\n\nUser feedback on this plan: "
_NOTIFICATION = "<task-notification>"
_AFTER_NOTIFICATION = re.compile(
    r"^(?:Full transcript available at|Read the output file to retrieve the result): .*",
    re.MULTILINE,
)
# A plan that is approved with "clear context" becomes the next session's first prompt.
_CARRIED_PLAN = "Implement the following plan:\n"
_AFTER_PLAN = re.compile(
    r"\n\n(?:If you need specific details from before exiting plan mode"
    r"|If this plan can be broken down into multiple independent tasks).*"
)
_APPROVED_PLAN = re.compile(r"^## Approved Plan(?: \(edited by user\))?:\n", re.MULTILINE)
_DELEGATING = ("Task", "Agent")
_LAUNCH_NOTICES = ("Async agent launched", "Spawned successfully")
_AFTER_REPORT = re.compile(r"^agentId: ([\w-]+) \(.*", re.MULTILINE)
_NEVER_RUN = ("The user doesn't want to", "<tool_use_error>", "[Request interrupted", "Permission ")
_HOUSEKEEPING_AGENTS = ("acompact", "aprompt_suggestion")
_USERS_SHELL = "!"


def _settings() -> Settings:
    config = (folder_in("CLAUDE_CONFIG_DIR") or Path.home()) / ".claude.json"
    file = _home() / "settings.json"
    allowed = AllowList(file, ("permissions", "allow"), f"mcp__{SERVER_NAME}__")
    return Settings(
        _home(), config, server=typed_server, hooks=HookList(file, _hooks), permissions=allowed
    )


def _hooks(launch: Launch) -> dict[str, Record]:
    def tool(event: str, *fields: str, matcher: str = "") -> dict[str, Record]:
        hook = launch.hook_tool(ClaudeCode.agent, event, "agent_id", *fields)
        return {event: hook_group(hook, matcher)}

    # No server can be called yet when a session starts. On Windows, hooks run in Git Bash.
    command = launch.hook_command("SessionStart", windows_shell="bash")
    start = {"type": "command", "command": command, "timeout": launch.hook_seconds}
    call = ("tool_name", "tool_input")
    return {
        "SessionStart": hook_group(start),
        **tool("SubagentStart"),
        **tool("UserPromptSubmit", "prompt"),
        **tool("PostToolUse", *call, matcher="Read|Edit|MultiEdit|Write|NotebookEdit"),
        **tool("PostToolUseFailure", *call, "error", "is_interrupt", matcher="Bash|PowerShell"),
        **tool("Stop"),
    }


def _desktop_settings() -> Settings:
    # The packaged app reads its private copy of %APPDATA% first, and then the usual one.
    local = folder_in("LOCALAPPDATA")
    packaged = sorted(local.glob("Packages/Claude_*/LocalCache/Roaming/Claude")) if local else []
    files = [home / "claude_desktop_config.json" for home in (*packaged, app_folder("Claude"))]
    config = next(filter(Path.exists, files), files[0])
    return Settings(config.parent, config)


def _home() -> Path:
    return folder_in("CLAUDE_CONFIG_DIR") or Path.home() / ".claude"


class ClaudeCode(Reader):
    agent = "claude-code"
    question_tools = ("AskUserQuestion",)

    def __init__(self, path: Path, session: ReaderState) -> None:
        super().__init__(path, session)
        # Those whose result is prose, by id. No checkpoint comes between a call and its result.
        self._calls: dict[str, Called] = {}

    @staticmethod
    def places() -> list[Path]:
        return [_home() / "projects"]

    @staticmethod
    def recognises(record: Record) -> bool:
        is_turn = record.get("type") in ("user", "assistant") and "role" in mapping(
            record.get("message")
        )
        marks = ("sessionId", "parentUuid", "leafUuid", "isSnapshotUpdate")
        is_known = string(record.get("type")) in {*_BOOKKEEPING, "attachment"}
        return is_turn or (is_known and any(mark in record for mark in marks))

    def events(self, record: Record) -> Iterator[Event]:
        session, kind = self.session, string(record.get("type"))
        if kind in ("user", "assistant") or not session.thread:
            # Early versions kept a subagent's turns in its parent's file, with no id.
            unnamed = "subagent" if record.get("isSidechain") is True else ""
            self.note_thread(record.get("sessionId"), record.get("agentId") or unnamed)
        session.branch = string(record.get("gitBranch")) or session.branch
        session.folder = string(record.get("cwd")) or session.folder
        if main := string(mapping(record.get("worktreeSession")).get("originalCwd")):
            session.repository = main
        self.note_time(record.get("timestamp"))
        if string(record.get("agentId")).startswith(_HOUSEKEEPING_AGENTS):
            return
        if entrypoint := string(record.get("entrypoint")):
            session.is_scripted = entrypoint.startswith(_SCRIPTED)
        if "parentUuid" in record and not record.get("isSidechain"):
            yield _link(record)
        elif record.get("rewound") is True and "leafUuid" in record:
            yield Linked(parent=string(record["leafUuid"]))
        if kind in ("user", "assistant"):
            yield from self._turn(record, kind)
        elif kind == "attachment":
            # A prompt typed while the agent is working arrives this way.
            queued = mapping(record.get("attachment"))
            if queued.get("type") == "queued_command" and not queued.get("isMeta"):
                yield from self._prompt(record, text_of(queued.get("prompt")))
        elif kind not in _BOOKKEEPING:
            yield Unknown(kind)

    def answers(self, arguments: object, output: str) -> Answers:
        return quoted_answers(arguments, output)

    def _turn(self, record: Record, role: str) -> Iterator[Event]:
        message = mapping(record.get("message"))
        if (content := message.get("content")) is None:
            yield Unknown(f"{role} with no content")
        is_generated = message.get("model") == "<synthetic>" or any(
            map(record.get, ("isMeta", "isCompactSummary", "isApiErrorMessage"))
        )
        blocks = mappings(content)
        spoken = [block for block in blocks if block.get("type") == "text"] if blocks else content
        if not is_generated and (text := text_of(spoken)):
            if role == "user":
                yield from self._prompt(record, text)
            else:
                yield Said(self._key(record, text), role, text)
        for number, block in enumerate(blocks):
            if block.get("type") == "tool_use":
                key = f"{self._key(record, block)}#{number}"
                name, call_id = string(block.get("name")), string(block.get("id"))
                called = Called(key, call_id, name, block.get("input"))
                if name in ("ExitPlanMode", *_DELEGATING):
                    self._calls[call_id] = called
                yield called
            elif block.get("type") == "tool_result":
                call_id = string(block.get("tool_use_id"))
                output = without(text_of(block.get("content")), "system-reminder")
                result = Returned(f"{self._key(record, call_id)}#{number}", call_id, output)
                call = self._calls.pop(call_id, None)
                if block.get("is_error"):
                    failed = not output.startswith(_NEVER_RUN)
                    yield result._replace(failed=failed, reason=reason_in(output, REFUSAL))
                else:
                    yield self._prose(call, result) if call else result

    def _prose(self, call: Called, result: Returned) -> Returned:
        output = result.output
        if call.tool not in _DELEGATING:
            *before, plan = _APPROVED_PLAN.split(output, maxsplit=1)
            if not before or "(edited by user)" not in output:
                plan = string(mapping(call.arguments).get("plan")) or (plan if before else "")
            return result._replace(output=plan, kind=PLAN) if plan else result
        if output.startswith(_LAUNCH_NOTICES):
            return result._replace(output="")
        if any(map(self._has_own_file, _AFTER_REPORT.findall(output)[-1:])):
            return result
        report = without(_AFTER_REPORT.sub("", output), "usage")
        return result._replace(output=report, kind=REPORT)

    def _has_own_file(self, subagent: str) -> bool:
        """If so, its report is read from there. A fork finds it under the original session."""
        if not re.fullmatch(r"[\w-]{1,100}", subagent):
            return False
        name, folder = f"agent-{subagent}.jsonl", self.path.parent
        return (folder / name).exists() or any(folder.glob(f"*/subagents/{name}"))

    def _prompt(self, record: Record, text: str) -> Iterator[Event]:
        key, text = self._key(record, text), typed_part(text).strip()
        if _NOTIFICATION in text:
            report = text.partition("<result>")[2].rpartition("</result>")[0]
            has_file = self._has_own_file(inside(text, "task-id"))
            text = _AFTER_NOTIFICATION.sub("", without(text, "task-notification")).strip()
            if report.strip() and not has_file:
                yield Said(f"{key}#report" if text else key, "assistant", report, REPORT)
                if not text:
                    return
        if text.startswith("<bash-input>"):
            yield Called(key, _USERS_SHELL, "Bash", {"command": inside(text, "bash-input")})
        elif text.startswith(("<bash-stdout>", "<bash-stderr>")):
            output = inside(text, "bash-stdout") + "\n" + inside(text, "bash-stderr")
            yield Returned(key, _USERS_SHELL, output)
        elif text.startswith("<command-name>"):
            name, arguments = inside(text, "command-name"), inside(text, "command-args")
            # A slash command says something only through its arguments.
            if arguments.strip():
                yield Said(key, "user", f"{name} {arguments}")
        elif text.startswith(_CARRIED_PLAN):
            plan = _AFTER_PLAN.sub("", text.removeprefix(_CARRIED_PLAN))
            plan, _, feedback = plan.partition(_PLAN_FEEDBACK)
            yield Said(key, "assistant", plan, PLAN)
            if words := answers_text([("Approved the plan", feedback)]):
                yield Said(f"{key}#answer", "user", words, ANSWER)
        elif not text or text.startswith(NOT_THE_USERS) or _is_the_programs(record):
            yield Dropped(key)
        else:
            yield Said(key, "user", text)

    def _key(self, record: Record, content: object) -> str:
        # Forks and compactions copy a record with its uuid and time, under another session.
        return key_of(record.get("uuid"), record.get("timestamp"), content)


def _link(record: Record) -> Linked:
    """A rewind writes nothing: the next prompt names an earlier parent.

    Parallel calls and the program's own records branch off too, so only a prompt starts a step.
    """
    is_prompt = record.get("type") == "user" and not (
        record.get("isMeta") or record.get("isCompactSummary")
    )
    if is_prompt:
        blocks = mappings(mapping(record.get("message")).get("content"))
        is_prompt = all(block.get("type") != "tool_result" for block in blocks)
    return Linked(string(record.get("uuid")), string(record["parentUuid"]), is_prompt)


def _is_the_programs(record: Record) -> bool:
    sender = mapping(record.get("origin")).get("kind")
    return record.get("promptSource") == "system" or sender in _OTHER_SENDERS


CLAUDE_CODE = Agent(
    ClaudeCode.agent,
    "Claude Code",
    _settings,
    HookDialect(),
    ClaudeCode,
    "claude --resume {}",
    InstructionFiles(
        ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"),
        ("AGENTS.md",),
        (".claude/rules/**/*.md",),
        imports=True,
    ),
    home_variables=("CLAUDE_CONFIG_DIR",),
    aliases=("claude",),
)
CLAUDE_DESKTOP = Agent("claude-desktop", "Claude Desktop", _desktop_settings)
