"""Qwen Code: Claude Code's envelope around Gemini's parts."""

import re
from collections.abc import Iterator
from pathlib import Path

from backstory.agents.agent import Agent, InstructionFiles
from backstory.agents.events import (
    PLAN,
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
    key_of,
    mapping,
    mappings,
    string,
    text_of,
    without,
)
from backstory.agents.gemini import REFERENCED_FILES, outcome_of
from backstory.agents.profiles import folder_in
from backstory.agents.words import Answers, explained, questions_in

# Any other kind of `user` record is the program's: a notification, a timer, a goal.
_TYPED = (None, "mid_turn_user_message")
_ANSWERED = "User has provided the following answers:"
_HOOK_CONTEXT = "qwen:user-prompt-submit-context"
_EMPTY_FIELD = re.compile(r"^(?:Directory: \(root\)|(?:Error|Signal): \(none\))\n", re.MULTILINE)


class Qwen(Reader):
    agent = "qwen"
    question_tools = ("ask_user_question",)

    def __init__(self, path: Path, session: ReaderState) -> None:
        super().__init__(path, session)
        # By call id. No checkpoint comes between a call and its result.
        self._plans: dict[str, str] = {}

    @staticmethod
    def places() -> list[Path]:
        home = folder_in("QWEN_RUNTIME_DIR") or folder_in("QWEN_HOME") or Path.home() / ".qwen"
        patterns = ("projects/*/chats", "projects/*/subagents", "tmp/*/chats")
        return [folder for pattern in patterns for folder in home.glob(pattern)]

    @staticmethod
    def recognises(record: Record) -> bool:
        is_own = "systemPayload" in record or "parts" in mapping(record.get("message"))
        return is_own and "sessionId" in record

    def events(self, record: Record) -> Iterator[Event]:
        session, kind = self.session, string(record.get("type"))
        self.note_thread(record.get("sessionId"), record.get("agentId"))
        session.folder = string(record.get("cwd")) or session.folder
        session.branch = string(record.get("gitBranch")) or session.branch
        self.note_time(record.get("timestamp"))
        parts = mappings(mapping(record.get("message")).get("parts"))
        text = text_of(parts)
        key = key_of(record.get("uuid"), record.get("timestamp"), parts)
        if "parentUuid" in record and not session.parent:
            is_prompt = kind == "user" and record.get("subtype") is None
            starts_step = is_prompt or record.get("subtype") == "rewind"
            yield Linked(string(record.get("uuid")), string(record["parentUuid"]), starts_step)
        if kind == "assistant":
            yield Said(key, kind, text)
        elif record.get("provenance") == "mod_prompt":
            yield Dropped(key)
        elif kind == "user" and record.get("subtype") in _TYPED:
            shown = string(mapping(record.get("systemPayload")).get("displayText"))
            typed = without(shown or text, _HOOK_CONTEXT).partition(REFERENCED_FILES)[0]
            yield Said(key, kind, typed)
        elif kind not in ("user", "tool_result", "system"):
            yield Unknown(kind)
        for number, part in enumerate(parts):
            yield from self._tool(f"{key}#{number}", part)

    def answers(self, arguments: object, output: str) -> Answers:
        """Each is listed under its question's header."""
        questions = {string(one.get("header")): one for one in questions_in(arguments)}
        if not questions or not output.startswith(_ANSWERED):
            return []
        _, *parts = re.split(rf"\n\*\*({'|'.join(map(re.escape, questions))})\*\*: ", output)
        pairs = zip(parts[::2], parts[1::2], strict=True)
        return [explained(questions[header], answer.strip()) for header, answer in pairs]

    def _tool(self, key: str, part: Record) -> Iterator[Event]:
        if call := mapping(part.get("functionCall")):
            call_id, tool = string(call.get("id")), string(call.get("name"))
            if tool == "exit_plan_mode":
                self._plans[call_id] = string(mapping(call.get("args")).get("plan"))
            yield Called(key, call_id, tool, call.get("args"))
        elif result := mapping(part.get("functionResponse")):
            call_id, response = string(result.get("id")), mapping(result.get("response"))
            output, failed = outcome_of(text_of([response.get("output"), response.get("error")]))
            plan = self._plans.pop(call_id, "")
            if plan and output.startswith("User approved"):
                yield Returned(key, call_id, plan, kind=PLAN)
            else:
                yield Returned(key, call_id, _EMPTY_FIELD.sub("", output), bool(failed))


QWEN = Agent(
    Qwen.agent,
    "Qwen Code",
    reader=Qwen,
    resume="qwen --resume {}",
    instructions=InstructionFiles(("AGENTS.md", "QWEN.md"), imports=True),
    home_variables=("QWEN_HOME", "QWEN_RUNTIME_DIR"),
)
