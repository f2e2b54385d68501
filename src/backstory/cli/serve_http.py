"""The options of `serve --transport http`."""

from collections.abc import Callable
from typing import Any

import click

from backstory.mcp.service import Service


def http_options(function: Callable[..., Any]) -> Callable[..., Any]:
    return click.option("--transport", type=click.Choice(["stdio"]), default="stdio")(function)


def serve_http(service: Service, **options: Any) -> None:
    raise NotImplementedError
