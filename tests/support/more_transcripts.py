"""Conversations as Pi, Droid, Cline and VS Code's chat save them."""

import json
from datetime import datetime
from pathlib import Path

from backstory.agents.agent import app_folder
from support.transcripts import Agent, uuid_of, write


def text_block(text):
    return {"type": "text", "text": text}


def save_json(path, value, indent=2):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=indent), "utf-8")
    return path


class Talk(Agent):
    def milliseconds(self):
        return int(datetime.fromisoformat(self.now()).timestamp() * 1000)


class Pi(Talk):
    name, tip = "pi", None

    def __init__(self, *arguments):
        super().__init__(*arguments)
        header = {"version": 3, "id": self.session, "timestamp": self.now(), "cwd": self.folder}
        self.records.append({"type": "session", **header})

    def add(self, kind, **fields):
        link = {"id": self.next_id()[:8], "parentId": self.tip, "timestamp": self.now()}
        self.records.append({"type": kind, **link, **fields})
        self.tip = link["id"]
        return self

    def message(self, role, content=None, **fields):
        return self.add("message", message={"role": role, "content": content, **fields})

    def user(self, text):
        return self.message("user", [text_block(text)])

    def assistant(self, text):
        return self.message(
            "assistant", [{"type": "thinking", "thinking": "Hmm"}, text_block(text)]
        )

    def call(self, call_id, name, arguments):
        call = {"type": "toolCall", "id": call_id, "name": name, "arguments": arguments}
        return self.message("assistant", [call])

    def result(self, call_id, output, **fields):
        return self.message("toolResult", [text_block(output)], toolCallId=call_id, **fields)

    def fail(self, command, output):
        return self.call("a", "bash", {"command": command}).result("a", output, isError=True)

    def notice(self, text):
        return self.add("custom_message", customType="other", content=text, display=False)

    def keep(self, home):
        return self.save(home / ".pi/agent/sessions/--shop--" / f"2026_{self.session}.jsonl")


class Blocks(Talk):
    def assistant(self, text):
        return self.add("assistant", [{"type": "thinking", "thinking": "Hmm"}, text_block(text)])

    def call(self, call_id, name, arguments):
        call = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        return self.add("assistant", [call])

    def result(self, call_id, output):
        return self.add(
            "user", [{"type": "tool_result", "tool_use_id": call_id, "content": output}]
        )


class Droid(Blocks):
    name = "droid"

    def __init__(self, *arguments, **header):
        super().__init__(*arguments)
        header = {"id": self.session, "title": "Totals", "cwd": self.folder} | header
        self.records.append({"type": "session_start", **header})

    def add(self, role, content, **fields):
        about = {"type": "message", "id": self.next_id(), "timestamp": self.now()}
        self.records.append(about | {"message": {"role": role, "content": content, **fields}})
        return self

    def user(self, text, **fields):
        return self.add("user", [text_block(text)], **fields)

    def fail(self, command, output):
        return self.tool("Execute", {"command": command}, f"{output}\n[Process exited with code 3]")

    def notice(self, text):
        return self.user(text, visibility="llm_only")

    def keep(self, home):
        return self.save(home / ".factory/sessions/-shop" / f"{self.session}.jsonl")


class Cline(Blocks):
    name = "cline"

    def add(self, role, content, **fields):
        about = {"id": f"msg_{self.next_id()[:8]}", "ts": self.milliseconds()}
        self.records.append(about | {"role": role, "content": content, **fields})
        return self

    def user(self, text):
        return self.add("user", [text_block(f'<user_input mode="act">{text}</user_input>')])

    def fail(self, command, output):
        results = [{"query": command, "result": output, "success": False}]
        return self.tool("run_commands", {"commands": [command]}, results)

    def notice(self, text):
        return self.add("user", [text_block(text)], metadata={"displayRole": "system"})

    def keep(self, home, **manifest):
        folder = home / ".cline/data/sessions" / self.session
        save_json(folder / f"{self.session}.json", {"cwd": self.folder} | manifest)
        about = {"version": 1, "updated_at": self.now(), "agent": "lead", "sessionId": self.session}
        file = folder / f"{self.session}.messages.json"
        return save_json(file, about | {"messages": self.records})


class ClineTask(Talk):
    name = "cline"

    def add(self, kind, name, text):
        text = text if isinstance(text, str) else json.dumps(text)
        self.records.append({"ts": self.milliseconds(), "type": kind, kind: name, "text": text})
        return self

    def user(self, text):
        self.add("say", "user_feedback" if self.records else "text", text)
        details = f"<environment_details>\n# Current Working Directory ({self.folder}) Files\n"
        return self.add("say", "api_req_started", {"request": f"<task>{text}</task>\n{details}"})

    def assistant(self, text):
        return self.add("say", "reasoning", "Hmm").add("say", "completion_result", text)

    def fail(self, command, output):
        return self.add("ask", "command", f"{command}REQ_APP").add("say", "command_output", output)

    def notice(self, text):
        return self.add("say", "hook_output_stream", text)

    def keep(self, home):
        tasks = app_folder("Code") / "User/globalStorage/saoudrizwan.claude-dev/tasks"
        return save_json(tasks / self.session / "ui_messages.json", self.records, None)


class Chat(Talk):
    """VS Code's log of changes. It names no folder."""

    name = "vscode"

    def __init__(self, *arguments):
        super().__init__(*arguments)
        chat = {"version": 3, "sessionId": self.session, "creationDate": 1, "requests": []}
        self.records.append({"kind": 0, "v": chat})
        self.count, self.rounds, self.results = 0, [], {}

    def change(self, *path, value):
        self.records.append({"kind": 1, "k": ["requests", *path], "v": value})
        return self

    def user(self, text, in_place_of=None, **fields):
        request = {"requestId": self.next_id(), "timestamp": self.milliseconds(), "response": []}
        request |= {"message": {"text": text}, "modelState": {"value": 0}} | fields
        cut = {} if in_place_of is None else {"i": in_place_of}
        self.records.append({"kind": 2, "k": ["requests"], "v": [request], **cut})
        self.count, self.rounds, self.results = cut.get("i", self.count) + 1, [], {}
        return self

    def tool(self, name, arguments, output):
        call_id = f"call_{len(self.records)}_{len(self.rounds)}__vscode-17"
        call = {"id": call_id, "name": name, "arguments": json.dumps(arguments)}
        self.rounds.append({"response": "", "toolCalls": [call]})
        self.results[call_id] = {"content": [{"value": {"node": {"children": [{"text": output}]}}}]}
        return self

    def fail(self, command, output):
        output += "\n\nCommand exited with code 3"
        return self.tool("run_in_terminal", {"command": command}, output)

    def notice(self, text):
        return self.user(text, isSystemInitiated=True)

    def assistant(self, text):
        rounds = [*self.rounds, {"response": text, "toolCalls": [], "thinking": {"text": "Hmm"}}]
        about = {"toolCallRounds": rounds, "toolCallResults": self.results}
        self.change(self.count - 1, "result", value={"metadata": about})
        return self.change(self.count - 1, "modelState", value={"value": 1})

    def keep(self, home):
        top = app_folder("Code") / "User" / "workspaceStorage" / uuid_of(self.session)
        save_json(top / "workspace.json", {"folder": Path(self.folder).as_uri()})
        return write(top / "chatSessions" / f"{self.session}.jsonl", self.records)
