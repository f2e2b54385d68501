"""A conversation as Copilot CLI, Qwen Code, Cursor, OpenCode, Aider and SpecStory save it."""

import json
import sqlite3
from contextlib import closing

from support.transcripts import uuid_of, write

ASKED, ANSWER = "Why is the total wrong in the café?", "It rounds too early."
ERROR, TIME = 'KeyError: "currency"', "2026-03-02T09:00:00.000Z"
MILLISECONDS = 1_772_442_000_000
SESSION = uuid_of("session")


def copilot(shop, home, *more):
    output = (
        f"{ERROR}\n<shellId: 0 completed with exit code 3>\n\n"
        'Tool "bash" succeeded. Additional guidance from postToolUse hooks:\nA memory'
    )
    events = [
        ("session.start", {"sessionId": SESSION, "context": {"cwd": str(shop), "branch": "tax"}}),
        ("user.message", {"content": ASKED, "transformedContent": f"{ASKED} A memory"}),
        (
            "tool.execution_start",
            {"toolCallId": "a", "toolName": "bash", "arguments": {"command": "make"}},
        ),
        *more,
        ("tool.execution_complete", {"toolCallId": "a", "result": {"content": output}}),
        ("user.message", {"content": "A shell has finished", "source": "system"}),
        ("assistant.message", {"content": ANSWER}),
    ]
    records = [
        {
            "type": kind,
            "data": data,
            "id": uuid_of(at),
            "timestamp": TIME,
            "agentId": data.get("by"),
        }
        for at, (kind, data) in enumerate(events)
    ]
    return write(home / ".copilot/session-state" / SESSION / "events.jsonl", records)


def qwen(shop, home, tool="run_shell_command", given=None, response=None):
    call = {"id": "a", "name": tool, "args": given or {"command": "make"}}
    response = response or {"error": f"Output: {ERROR}\nError: (none)\nExit Code: 3"}
    turns = [
        ("user", None, [{"text": ASKED}, {"text": "\n--- Content from referenced files ---\nx"}]),
        ("assistant", None, [{"text": "Hmm", "thought": True}, {"functionCall": call}]),
        ("tool_result", None, [{"functionResponse": {"id": "a", "response": response}}]),
        ("user", "notification", [{"text": "A task has finished"}]),
        ("assistant", None, [{"text": ANSWER}]),
    ]
    envelope = {"sessionId": SESSION, "cwd": str(shop), "timestamp": TIME}
    records = [
        envelope
        | {
            "uuid": uuid_of(at),
            "type": kind,
            "subtype": subtype,
            "message": {"role": "user", "parts": parts},
        }
        for at, (kind, subtype, parts) in enumerate(turns)
    ]
    return write(home / f".qwen/projects/shop/chats/{SESSION}.jsonl", records)


def cursor(shop, home):
    sent = "<timestamp>Monday, Mar 2, 2026, 2:30 PM (UTC+5:30)</timestamp>"
    own = {"server": "user-backstory", "toolName": "why", "arguments": {"target": "a.py"}}
    turns = [
        ("user", {"type": "text", "text": f"{sent}\n<user_query>\n{ASKED}\n</user_query>"}),
        ("assistant", {"type": "tool_use", "name": "Shell", "input": {"command": "make"}}),
        ("assistant", {"type": "tool_use", "name": "CallMcpTool", "input": own}),
        ("user", {"type": "text", "text": "<system_notification>Done</system_notification>"}),
        ("assistant", {"type": "text", "text": f"{ANSWER}\n\n[REDACTED]"}),
    ]
    records = [{"role": role, "message": {"content": [block]}} for role, block in turns]
    slug = "-".join("".join(c if c.isalnum() else " " for c in str(shop)).split())
    file = home / ".cursor/projects" / slug / "agent-transcripts" / SESSION / f"{SESSION}.jsonl"
    return write(file, [*records, {"type": "turn_ended", "status": "success"}])


def opencode_messages():
    state = {"status": "completed", "input": {"command": "make"}, "output": ERROR}
    call = {
        "type": "tool",
        "tool": "bash",
        "callID": "a",
        "state": state | {"metadata": {"exit": 3}},
    }
    memory = {"type": "text", "text": "A memory", "synthetic": True}
    messages = [
        ({"role": "user", "summary": {"diffs": []}}, [{"type": "text", "text": ASKED}, memory]),
        ({"role": "assistant"}, [{"type": "step-start"}, call]),
        ({"role": "assistant", "summary": True}, [{"type": "text", "text": "So far: the total"}]),
        ({"role": "assistant"}, [{"type": "text", "text": ANSWER}]),
    ]
    return [
        {"info": info | {"time": {"created": MILLISECONDS + at, "completed": 1}}, "parts": parts}
        for at, (info, parts) in enumerate(messages)
    ]


def opencode(shop, home, messages=None, session=SESSION, parent=None, **more):
    file = home / ".local/share/opencode/opencode.db"
    file.parent.mkdir(parents=True, exist_ok=True)
    tables = {
        "session": ", ".join(["parent_id", "directory", "time_updated", *more]),
        "message": "session_id, time_created, time_updated, data",
        "part": "message_id, data",
    }
    rows = [("session", session, parent, str(shop), MILLISECONDS, *more.values())]
    for at, message in enumerate(messages or opencode_messages()):
        changed = MILLISECONDS + len(json.dumps(message))
        rows.append(
            ("message", f"{session}{at}", session, at, changed, json.dumps(message["info"]))
        )
        for number, part in enumerate(message["parts"]):
            rows.append(("part", f"{session}{at}.{number}", f"{session}{at}", json.dumps(part)))
    with closing(sqlite3.connect(file)) as database, database:
        for table, columns in tables.items():
            database.execute(f"CREATE TABLE IF NOT EXISTS {table} (id PRIMARY KEY, {columns})")
        for table, *row in rows:
            database.execute(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)
    return file


def opencode_export(shop, home):
    export = {"info": {"id": SESSION, "directory": str(shop)}, "messages": opencode_messages()}
    return saved(home / "export.json", json.dumps(export, indent=2))


def aider(shop, home, answer=ANSWER):
    lines = [
        "\n# aider chat started at 2026-03-02 09:00:00\n",
        "> Aider v0.86.2  \n",
        f"#### /ask {ASKED}  \n",
        f"#### {ASKED}  \n",
        "#### /run make  ",
        f"> {ERROR}  \n",
        f"{answer}\n",
        "> Tokens: 2.4k sent, 42 received.  \n",
    ]
    return saved(shop / ".aider.chat.history.md", "\n".join(lines))


def specstory(shop, home, call=None):
    call = call or (
        '<tool-use data-tool-type="shell" data-tool-name="Bash"><details>\n'
        f"<summary>Tool use: **Bash**</summary>\n\n`make`\n\n```text\n{ERROR}\n\n_**User**_\n```\n"
        "</details></tool-use>"
    )
    blocks = [
        "<!-- Generated by SpecStory, Markdown v2.1.0 -->",
        f"<!-- Claude Code Session {SESSION} (2026-03-02 09:00:00Z) -->",
        "_**User (2026-03-02 10:00:00+0100)**_",
        ASKED,
        "---",
        "_**Agent (a-model 2026-03-02 09:00:05Z)**_",
        "<think><details><summary>Thought Process</summary>\nHmm\n</details></think>",
        call,
        "---",
        f"{ANSWER}\n\n---\n",
    ]
    return saved(shop / ".specstory/history/2026-03-02_09-00Z-total.md", "\n\n".join(blocks))


def saved(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


WRITERS = (copilot, qwen, cursor, opencode, aider, specstory)
