"""Codex CLI: a rollout of `{timestamp, type, payload}` lines.

Turns have no ids, and a fork replays its parent's with new times. So a prompt is known by its
text and the prompts before it, back to the first session of the family, and any other turn by its
text and the prompt it answers.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from backstory.agents.agent import Agent, Settings, folder_in
from backstory.agents.hook_events import HookDialect, Outcome
from backstory.agents.transcripts.events import (
    Called,
    Event,
    Reader,
    Record,
    Returned,
    Said,
    Unknown,
    Withdrawn,
    decoded,
    digest,
    mapping,
    string,
    text_of,
)

_BOOKKEEPING = ("world_state", "inter_agent_communication", "inter_agent_communication_metadata")
_UNSPOKEN_ITEMS = (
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


def codex() -> Agent:
    settings = Settings(_home(), _home() / "config.toml", "toml", "mcp_servers")
    return Agent(Codex.agent, "Codex", settings, CodexHooks(), Codex)


def _home() -> Path:
    return folder_in("CODEX_HOME") or Path.home() / ".codex"


class CodexHooks(HookDialect):
    def recognises(self, payload: Record) -> bool:
        is_rollout = "rollout-" in string(payload.get("transcript_path"))
        return "hook_event_name" in payload and ("turn_id" in payload or is_rollout)

    def outcome(self, payload: Record) -> Outcome:
        return Outcome(text_of(payload.get("tool_response")), failed=None)


class Codex(Reader):
    agent = "codex"
    _last_reply = Said("", "", "")

    @staticmethod
    def folders() -> list[Path]:
        return [_home() / "sessions", _home() / "archived_sessions"]

    @staticmethod
    def recognises(record: Record) -> bool:
        kinds = ("session_meta", "response_item", "event_msg", "turn_context", *_BOOKKEEPING)
        # The earliest rollouts hold bare items, after a header.
        is_bare = record.get("type") in _CALLS or "record_type" in record
        return is_bare or ("payload" in record and record.get("type") in kinds)

    def events(self, record: Record) -> Iterator[Event]:
        kind, payload = string(record.get("type")), mapping(record.get("payload"))
        self.note_time(record.get("timestamp") or record.get("created_at"))
        if kind == "session_meta":
            self._begin(payload)
        elif kind == "turn_context":
            self.session.folder = string(payload.get("cwd")) or self.session.folder
        elif kind == "response_item":
            yield from self._item(payload)
        elif kind == "event_msg":
            item = mapping(payload.get("item"))
            if payload.get("type") == "user_message":
                yield from self._prompt(payload.get("message"))
            elif payload.get("type") == "item_completed" and item.get("type") == "UserMessage":
                yield from self._prompt(item.get("content"))
        elif kind == "compacted":
            # The summary is first recorded as if it were a reply.
            summary = self._last_reply.text.strip()
            if summary and string(payload.get("message")).strip().endswith(summary):
                yield Withdrawn(self._last_reply.key)
        elif "payload" not in record:
            yield from self._item(record)
        elif kind not in _BOOKKEEPING:
            yield Unknown(kind)

    def _begin(self, meta: Record) -> None:
        """A fork's own header comes first, and those of its ancestors follow."""
        session = self.session
        session.thread = session.thread or string(meta.get("id"))
        session.folder = session.folder or string(meta.get("cwd"))
        if "prompt" not in session.marks:
            session.marks["family"] = digest(meta.get("forked_from_id") or meta.get("id"))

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
            yield Called(key, call_id, tool or kind.removesuffix("_call"), decoded(given))
        elif kind in ("function_call_output", "custom_tool_call_output"):
            output = item.get("output")
            wrapped = mapping(decoded(output)).get("output")
            text = string(wrapped) or text_of(output)
            yield Returned(self._answer_key((kind, call_id)), call_id, text)
        elif kind != "message" and kind not in _UNSPOKEN_ITEMS:
            yield Unknown(kind)

    def _prompt(self, content: object) -> Iterator[Event]:
        parts = map(text_of, content if isinstance(content, list) else [content])
        text = "\n".join(part for part in parts if part and not _CONTEXT.match(part))
        # Each prompt is recorded twice, as an event and as an item, in either order.
        words, marks = digest("".join(text.split())), self.session.marks
        if text.strip() and marks.get("unanswered") != words:
            marks["prompt"] = self._answer_key(words)
            marks["unanswered"] = words
            yield Said(marks["prompt"], "user", text)

    def _answer_key(self, content: object) -> str:
        marks = self.session.marks
        marks.pop("unanswered", None)
        return digest(marks.get("prompt") or marks.get("family") or self.path.name, content)
