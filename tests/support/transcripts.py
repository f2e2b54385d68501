"""Transcripts as each agent writes them, for tests to fill with their own words."""

import copy
import json
import re
from uuid import NAMESPACE_OID, uuid5

from hypothesis import strategies as st

from backstory.agents.agent import app_folder
from backstory.agents.transcripts.formats import find_transcripts
from backstory.agents.transcripts.reading import TranscriptPass
from backstory.agents.transcripts.turns import Place
from backstory.model import Checkpoint, Problem


def uuid_of(*parts):
    return str(uuid5(NAMESPACE_OID, repr(parts)))


def write(path, records, mode="w"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open(mode, encoding="utf-8", newline="") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return path


class Agent:
    def __init__(self, session="session-1", folder="/code/shop"):
        self.session = session
        self.folder = str(folder)
        self.records = []

    def now(self):
        minutes, seconds = divmod(len(self.records), 60)
        return f"2026-03-02T{9 + minutes // 60:02}:{minutes % 60:02}:{seconds:02}.000Z"

    def next_id(self):
        return uuid_of(type(self).__name__, self.session, len(self.records))

    def save(self, path):
        return write(path, self.records)

    def tool(self, name, arguments, output):
        call_id = self.next_id()
        return self.call(call_id, name, arguments).result(call_id, output)


class Claude(Agent):
    def add(self, kind, **fields):
        envelope = {"uuid": self.next_id(), "sessionId": self.session, "cwd": self.folder}
        self.records.append({"type": kind, "timestamp": self.now(), **envelope, **fields})
        return self

    def user(self, content, **fields):
        return self.add("user", message={"role": "user", "content": content}, **fields)

    def assistant(self, content, **fields):
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        return self.add("assistant", message={"role": "assistant", "content": blocks}, **fields)

    def call(self, call_id, name, arguments):
        block = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        return self.assistant([block])

    def result(self, call_id, output, **fields):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": output, **fields}
        return self.user([block], toolUseResult={"stdout": output})


class Codex(Agent):
    def __init__(self, session="session-1", folder="/code/shop", **meta):
        super().__init__(session, folder)
        self.add("session_meta", id=session, cwd=self.folder, **meta)

    def add(self, kind, **payload):
        self.records.append({"timestamp": self.now(), "type": kind, "payload": payload})
        return self

    def message(self, role, text):
        part = {"type": "output_text" if role == "assistant" else "input_text", "text": text}
        return self.add("response_item", type="message", role=role, content=[part])

    def user(self, text):
        return self.message("user", text).add("event_msg", type="user_message", message=text)

    def assistant(self, text):
        return self.add("event_msg", type="agent_message", message=text).message("assistant", text)

    def call(self, call_id, name, arguments):
        if isinstance(arguments, str):
            fields = {"type": "custom_tool_call", "input": arguments}
        else:
            fields = {"type": "function_call", "arguments": json.dumps(arguments)}
        return self.add("response_item", name=name, call_id=call_id, **fields)

    def result(self, call_id, output):
        fields = {"type": "function_call_output", "call_id": call_id, "output": output}
        return self.add("response_item", **fields)

    def script(self, source, output, *items):
        """A call of the JavaScript tool, and the steps that it took."""
        call_id = self.next_id()
        self.call(call_id, "exec", source)
        for item in items:
            self.add(
                "event_msg", type="item_completed", item={"id": f"exec-{self.next_id()}"} | item
            )
        return self.result(call_id, [{"type": "input_text", "text": json.dumps(output)}])


class Gemini(Agent):
    def __init__(self, session="session-1", folder="/code/shop"):
        super().__init__(session, folder)
        self.records.append({"sessionId": session, "projectHash": "0", "startTime": self.now()})

    def add(self, kind, content, **fields):
        envelope = {"id": self.next_id(), "timestamp": self.now(), "type": kind}
        self.records.append({**envelope, "content": content, **fields})
        return self

    def user(self, text):
        return self.add("user", [{"text": text}])

    def assistant(self, text):
        return self.add("gemini", text)

    def tool(self, name, arguments, output):
        result = [{"functionResponse": {"name": name, "response": {"output": output}}}]
        return self.add(
            "gemini", "", toolCalls=[{"name": name, "args": arguments, "result": result}]
        )

    def save(self, path):
        """In a `chats` folder, the project is noted beside it."""
        write(path, self.records)
        if path.parent.name == "chats":
            (path.parent.parent / ".project_root").write_text(self.folder, "utf-8")
        return path


class VSCode(Agent):
    """Copilot CLI's format, with no folder."""

    def __init__(self, session="session-1"):
        super().__init__(session, "")
        self.add("session.start", sessionId=session)

    def add(self, kind, **data):
        self.records.append(
            {"type": kind, "id": self.next_id(), "timestamp": self.now(), "data": data}
        )
        return self

    def user(self, text):
        return self.add("user.message", content=text)

    def assistant(self, text):
        return self.add("assistant.message", content=text)

    def call(self, call_id, name, arguments):
        return self.add(
            "tool.execution_start", toolCallId=call_id, toolName=name, arguments=arguments
        )

    def result(self, call_id, output):
        return self.add("tool.execution_complete", toolCallId=call_id, result={"content": output})

    def save_in_storage(self, folder=None):
        """Where VS Code keeps it, with the note of the workspace's folder if there is one."""
        top = app_folder("Code") / "User" / "workspaceStorage" / uuid_of(self.session)
        file = self.save(top / "GitHub.copilot-chat" / "transcripts" / f"{self.session}.jsonl")
        if folder:
            (top / "workspace.json").write_text(json.dumps({"folder": folder.as_uri()}))
        return file


def cursor_chat(home, folder, text):
    """Cursor keeps it under the folder's mangled name."""
    record = {"role": "user", "message": {"content": [{"type": "text", "text": text}]}}
    top = home / ".cursor" / "projects" / re.sub(r"[^A-Za-z0-9]+", "-", str(folder)).strip("-")
    return write(top / "agent-transcripts" / f"{uuid_of(text)}.jsonl", [record])


def specstory_copy(session, asked, answer):
    return (
        f"<!-- Generated by SpecStory, Markdown v2.1.0 -->\n\n"
        f"<!-- Claude Code Session {session} (2026-03-02 09:00:00Z) -->\n\n"
        f"_**User (2026-03-02 09:00:00Z)**_\n\n{asked}\n\n---\n\n_**Agent**_\n\n{answer}\n\n---\n"
    )


AGENTS = (Claude, Codex, Gemini)


class Ingested:
    """Keeps drafts and checkpoints between passes, as a journal does."""

    def __init__(self):
        self.checkpoints, self.drafts, self.problems = {}, {}, []

    def read(self, path):
        self.last = TranscriptPass(dict(self.checkpoints), lambda folder: Place(folder, folder))
        self.news = [
            item
            for file in filter(self.last.has_news, find_transcripts(path))
            for item in self.last.read(file)
        ]
        for item in self.news:
            if isinstance(item, Checkpoint):
                self.checkpoints[item.name] = json.loads(json.dumps(item.state))
            elif isinstance(item, Problem):
                self.problems.append(f"{item.place}: {item.message}")
            else:
                self.drafts[item.source_id] = item
        for dropped in self.last.dropped:
            self.drafts.pop(dropped.key, None)
        return self

    @property
    def texts(self):
        return [draft.content for draft in self.drafts.values()]


def read(path):
    return Ingested().read(path)


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["user", "text", "tool_use", "compacted", "{", "\ud800", "\0", "x" * 3000]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["type", "text", "$set", "command"]), inner, max_size=2)
    ),
    max_leaves=4,
)


def _slots(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _slots(value[key])


def damaged(records, changes):
    """A copy in which each (choice, value) has replaced some value."""
    records = copy.deepcopy(records)
    for choice, value in changes:
        places = list(_slots(records))
        holder, key = places[choice % len(places)]
        holder[key] = copy.deepcopy(value)
    return records
