"""A model on loopback that plays a script, through Anthropic's, OpenAI's or Google's API."""

import json
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from uuid import uuid4

_USAGE = {"input_tokens": 100, "output_tokens": 5, "total_tokens": 105}


class Step(NamedTuple):
    text: str = ""
    # The end of a tool's name, since each agent prefixes a server's tools in its own way.
    tool: str = ""
    # Text is a script, for a tool that takes one.
    arguments: dict | str | None = None


class ScriptedModel(ThreadingHTTPServer):
    """`script` has the steps that answer each prompt. They are played when it is the latest."""

    def __init__(self, on_first_request):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        # For each prompt, the conversation as the model saw it at each step.
        self.heard = defaultdict(list)
        self.script = {}
        self._on_first_request = on_first_request
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def step_for(self, request):
        turns = request.get("messages") or request.get("input") or request.get("contents") or []
        # Codex lists its tools among the turns.
        tools = dict(_tools_in([request, *turns]))
        # A call may quote a subagent's prompt.
        said = json.dumps([turn for turn in turns if _is_from_outside(turn)])
        prompt = max(self.script, key=said.rfind)
        if not tools or prompt not in said:
            return Step("{}"), None  # a title, or some other errand of the agent's
        if not any(self.heard.values()):
            self._on_first_request()
        steps, heard = self.script[prompt], self.heard[prompt]
        heard.append(json.dumps(turns))
        step = steps[len(heard) - 1] if len(heard) <= len(steps) else Step("Nothing more.")
        offered = sorted((name for name in tools if name.endswith(step.tool)), key=len)
        if step.tool and offered:
            step = step._replace(tool=offered[0])
        return step, tools.get(step.tool)


def _is_from_outside(turn):
    return turn.get("role") in ("user", "developer") or turn.get("type") == "agent_message"


def _tools_in(holders, namespace=None):
    for holder in holders:
        for tool in holder.get("tools") or holder.get("functionDeclarations") or []:
            if tool.get("tools") or tool.get("functionDeclarations"):
                yield from _tools_in([tool], tool.get("name"))
            else:
                yield tool.get("name", ""), namespace


def _anthropic(step, _, id):
    message = {"id": f"msg_{id}", "type": "message", "role": "assistant", "model": "scripted"}
    yield {"type": "message_start", "message": message | {"content": [], "usage": _USAGE}}
    blocks = []
    if step.text:
        blocks.append(({"type": "text", "text": ""}, {"type": "text_delta", "text": step.text}))
    if step.tool:
        call = {"type": "tool_use", "id": f"toolu_{id}", "name": step.tool, "input": {}}
        arguments = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
        blocks.append((call, arguments))
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "tool_use" if step.tool else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": _USAGE}
    yield {"type": "message_stop"}


def _openai(step, namespace, id):
    items, call = [], {"call_id": f"call_{id}", "name": step.tool}
    if step.text:
        content = [{"type": "output_text", "text": step.text}]
        items.append(
            {"type": "message", "id": f"msg_{id}", "role": "assistant", "content": content}
        )
    if isinstance(step.arguments, str):
        items.append(call | {"type": "custom_tool_call", "input": step.arguments})
    elif step.tool:
        call |= {"type": "function_call", "namespace": namespace}
        items.append(call | {"arguments": json.dumps(step.arguments)})
    yield {"type": "response.created", "response": {"id": id}}
    yield from ({"type": "response.output_item.done", "item": item} for item in items)
    yield {"type": "response.completed", "response": {"id": id, "usage": _USAGE}}


def _google(step, *_):
    parts = [{"text": step.text}] if step.text else []
    parts += [{"functionCall": {"name": step.tool, "args": step.arguments}}] if step.tool else []
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    yield {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 100}}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if "count" in self.path.lower():
            return self._send("application/json", json.dumps(_USAGE | {"totalTokens": 100}))
        apis = {"/messages": _anthropic, "/responses": _openai}
        api = next((api for path, api in apis.items() if path in self.path), _google)
        events = list(api(*self.server.step_for(request), uuid4().hex[:20]))
        if ":generateContent" in self.path:
            return self._send("application/json", json.dumps(events[0]))
        names = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
        stream = (f"{n}data: {json.dumps(e)}\n\n" for n, e in zip(names, events, strict=True))
        return self._send("text/event-stream", "".join(stream))

    def _send(self, kind, text):
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
