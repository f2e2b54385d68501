"""The MCP protocol's handlers, which pass requests on to a `Service`."""

import asyncio
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import anyio
import anyio.to_thread
import mcp_types as types
from mcp import MCPError
from mcp.server import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp_types.version import is_version_at_least

from backstory import __version__
from backstory.checkout.paths import local_path
from backstory.errors import BackstoryError, InvalidInput, NotFound
from backstory.mcp import budget, prompts, resources, stdio
from backstory.mcp.resources import INSTRUCTIONS
from backstory.mcp.service import Caller, Service
from backstory.mcp.tool import Tool
from backstory.model import Reply

RequestContext = ServerRequestContext[Any]
T = TypeVar("T")
_SEARCHES, _SEARCHES_AT_ONCE = ("search_entries", "semantic_search"), 6
_IDLE_SECONDS = 0.5
# From this version on a server cannot send requests: it asks in a result, and is called again.
_ASKS_IN_RESULTS = "2026-07-28"
_ROOTS = "roots"
_TIMEOUT_SECONDS = 5.0


class _ClientFolder:
    """The folder that a client works in, for a server that was not started there.

    It is asked for at every call, since an editor may have opened another folder since the last.
    """

    def __init__(self) -> None:
        self._has_timed_out = False

    async def of(
        self, context: ServerRequestContext[Any], answers: types.InputResponses | None
    ) -> Path | types.InputRequiredResult | None:
        capabilities = context.session.client_capabilities
        if self._has_timed_out or capabilities is None or capabilities.roots is None:
            return None
        if is_version_at_least(context.protocol_version, _ASKS_IN_RESULTS):
            if answers is None:
                return types.InputRequiredResult(input_requests={_ROOTS: types.ListRootsRequest()})
            return _first_folder(answers.get(_ROOTS))
        try:
            with anyio.fail_after(_TIMEOUT_SECONDS):
                return _first_folder(
                    await context.session.send_request(
                        types.ListRootsRequest(), types.ListRootsResult
                    )
                )
        except TimeoutError:
            self._has_timed_out = True
        except (MCPError, ValueError):
            pass
        return None


def _first_folder(answer: object) -> Path | None:
    roots = answer.roots if isinstance(answer, types.ListRootsResult) else []
    paths = (Path(local_path(str(root.uri))) for root in roots)
    return next((path for path in paths if os.path.isdir(path)), None)  # noqa: PTH112


class _CallerLookup:
    """Who is asking, and from which folder."""

    def __init__(self, service: Service, caller_of: Callable[[RequestContext], Caller]) -> None:
        self.of = caller_of
        self._service = service
        self._folder = _ClientFolder()

    async def with_folder(
        self, context: RequestContext, params: types.InputResponseRequestParams
    ) -> Caller | types.InputRequiredResult:
        if self._service.needs_client_folder:
            found = await self._folder.of(context, params.input_responses)
            if found is not None:
                return self.of(context)._replace(folder=found) if isinstance(found, Path) else found
        return self.of(context)


class _Scheduler:
    """Runs tool calls in threads, and releases memory when the server is idle.

    Searches run one at a time during a write. More would slow the write, which holds the lock
    that every other server's writes are waiting for.
    """

    def __init__(self, service: Service) -> None:
        self._service = service
        self._searches = anyio.CapacityLimiter(_SEARCHES_AT_ONCE)
        self._writes = 0
        self._release_timer: asyncio.TimerHandle | None = None

    async def call(self, name: str, arguments: dict[str, Any], caller: Caller) -> Reply:
        writes = self._service.writes(name)
        self._count(writes)
        try:
            limiter = self._searches if name in _SEARCHES else None
            return await anyio.to_thread.run_sync(
                self._service.call, name, arguments, caller, limiter=limiter
            )
        finally:
            self._count(-writes)
            if self._release_timer:
                self._release_timer.cancel()
            loop = asyncio.get_running_loop()
            self._release_timer = loop.call_later(_IDLE_SECONDS, self._service.release_memory)

    def _count(self, more_writes: int) -> None:
        if more_writes:
            self._writes += more_writes
            self._searches.total_tokens = 1 if self._writes else _SEARCHES_AT_ONCE


def build_server(
    service: Service, caller_of: Callable[[RequestContext], Caller] = lambda _: Caller()
) -> Server[Any]:
    callers, scheduler = _CallerLookup(service, caller_of), _Scheduler(service)

    async def list_tools(context: RequestContext, _: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_listed(t) for t in service.tools(caller_of(context))])

    async def call_tool(
        context: RequestContext, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if params.name == "hook" and service.hooks:
            said = await anyio.to_thread.run_sync(service.hooks, params.arguments or {})
            return types.CallToolResult(content=[types.TextContent(type="text", text=said)])
        if not isinstance(caller := await callers.with_folder(context, params), Caller):
            return caller
        reply = await scheduler.call(params.name, params.arguments or {}, caller)
        # Clients read either the structured result or the text, so both carry all of it.
        text = json.dumps(reply, ensure_ascii=False, separators=(",", ":"))
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=text)],
            structured_content=reply,
            is_error=reply.get("success") is False,
        )

    return Server(
        "backstory",
        version=__version__,
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        **_resource_handlers(service, callers),
        **_prompt_handlers(service, callers),
    )


def _resource_handlers(service: Service, callers: _CallerLookup) -> dict[str, Any]:
    async def list_resources(context: RequestContext, _: object) -> types.ListResourcesResult:
        fixed = [one for one in resources.offered(service) if not one.is_template]
        return types.ListResourcesResult(
            resources=[types.Resource(uri=one.uri, **_described(one)) for one in fixed]
        )

    async def list_templates(
        context: RequestContext, _: object
    ) -> types.ListResourceTemplatesResult:
        templates = [one for one in resources.offered(service) if one.is_template]
        return types.ListResourceTemplatesResult(
            resource_templates=[
                types.ResourceTemplate(uri_template=one.uri, **_described(one)) for one in templates
            ]
        )

    async def read(
        context: RequestContext, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult | types.InputRequiredResult:
        if not isinstance(caller := await callers.with_folder(context, params), Caller):
            return caller
        media_type, text = await _in_thread(resources.read, service, params.uri, caller)
        return types.ReadResourceResult(
            contents=[types.TextResourceContents(uri=params.uri, mime_type=media_type, text=text)]
        )

    return {
        "on_list_resources": list_resources,
        "on_list_resource_templates": list_templates,
        "on_read_resource": read,
    }


def _prompt_handlers(service: Service, callers: _CallerLookup) -> dict[str, Any]:
    async def list_prompts(context: RequestContext, _: object) -> types.ListPromptsResult:
        offered = prompts.offered(service, callers.of(context))
        return types.ListPromptsResult(prompts=[_listed_prompt(one) for one in offered])

    async def get(
        context: RequestContext, params: types.GetPromptRequestParams
    ) -> types.GetPromptResult | types.InputRequiredResult:
        if not isinstance(caller := await callers.with_folder(context, params), Caller):
            return caller
        text = await _in_thread(
            prompts.render, service, params.name, params.arguments or {}, caller
        )
        text = budget.text_within(text) if service.for_agent else text
        content = types.TextContent(type="text", text=text)
        return types.GetPromptResult(messages=[types.PromptMessage(role="user", content=content)])

    return {"on_list_prompts": list_prompts, "on_get_prompt": get}


async def _in_thread(work: Callable[..., T], *arguments: object) -> T:
    """Only tools can fail in their result, so other failures become the protocol's errors."""
    try:
        return await anyio.to_thread.run_sync(work, *arguments)
    except BackstoryError as error:
        is_callers = isinstance(error, InvalidInput | NotFound)
        code = types.INVALID_PARAMS if is_callers else types.INTERNAL_ERROR
        raise MCPError(code, str(error), error.reply()) from None


def serve_stdio(service: Service, folder: Path) -> None:
    """Until the client closes its end. The client works in `folder`, unless it names another."""
    stdio.serve(build_server(service, lambda _: Caller(folder=folder)))


def _listed(tool: Tool) -> types.Tool:
    # Unless told otherwise, clients assume that a tool writes, destroys and reaches outside.
    if not tool.writes:
        hints = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
    else:
        hints = types.ToolAnnotations(destructive_hint=tool.destroys, open_world_hint=False)
    listed = types.Tool(
        name=tool.name, description=tool.description, input_schema=tool.schema(), annotations=hints
    )
    if tool.always_loaded:
        listed.meta = {"anthropic/alwaysLoad": True}
    return listed


def _described(resource: resources.Resource) -> dict[str, Any]:
    return {
        "name": resource.path,
        "description": resource.description,
        "mime_type": resource.media_type,
    }


def _listed_prompt(prompt: prompts.Prompt) -> types.Prompt:
    arguments = [
        types.PromptArgument(
            name=name, description=prompts.parameter(name).help, required=name in prompt.required
        )
        for name in (*prompt.required, *prompt.optional)
    ]
    return types.Prompt(name=prompt.name, description=prompt.description, arguments=arguments)
