"""The options of `serve --transport http`."""

import os
from collections.abc import Callable
from typing import Any

import click

from backstory.cli.terminal import plain
from backstory.mcp.http_settings import DEFAULT_RATE_LIMIT, HttpSettings
from backstory.mcp.service import Service

_OPTIONS: dict[str, dict[str, Any]] = {
    "--transport": {
        "type": click.Choice(["stdio", "http"], case_sensitive=False),
        "default": "stdio",
        "help": "How clients connect. [default: stdio]",
    },
    "--port": {
        "type": click.IntRange(0, 65535),
        "metavar": "N",
        "default": 3000,
        "help": "HTTP: the port; 0 picks a free one. [default: 3000]",
    },
    "--server-host": {
        "envvar": "MCP_HOST",
        "metavar": "ADDRESS",
        "default": "localhost",
        "help": "HTTP: where to listen; beyond loopback needs a token. [default: localhost]",
    },
    "--auth-token": {
        "envvar": "MCP_AUTH_TOKEN",
        "metavar": "TOKEN",
        "help": "HTTP: a bearer token with full access.",
    },
    "--public-origin": {
        "envvar": "PUBLIC_ORIGIN",
        "metavar": "URL",
        "help": "HTTP: the address clients use, such as https://memory.example.com.",
    },
    "--cors-origin": {
        "multiple": True,
        "metavar": "URL,...",
        "help": "HTTP: web pages that may call the server.",
    },
    "--trust-proxy": {
        "envvar": "TRUST_PROXY",
        "is_flag": True,
        "help": "HTTP: take a client's address from X-Forwarded-For.",
    },
    "--enable-hsts": {"is_flag": True, "help": "HTTP: send Strict-Transport-Security."},
    "--rate-limit": {
        "envvar": "MCP_RATE_LIMIT_MAX",
        "type": click.IntRange(0),
        "metavar": "N",
        "default": DEFAULT_RATE_LIMIT,
        "help": f"HTTP: requests a minute for each caller; 0 is no limit. "
        f"[default: {DEFAULT_RATE_LIMIT}]",
    },
    "--stateless": {"is_flag": True, "expose_value": False, "help": "HTTP: it always is."},
}


def http_options(function: Callable[..., Any]) -> Callable[..., Any]:
    for name, declaration in reversed(_OPTIONS.items()):
        function = click.option(name, show_envvar=True, **declaration)(function)
    return function


def serve_http(service: Service, *, cors_origin: tuple[str, ...], **options: Any) -> None:
    from backstory.mcp.http import serve

    settings = HttpSettings(
        cors_origins=_listed(",".join(cors_origin)),
        auth_scopes=_listed(os.environ.get("MCP_AUTH_SCOPES", "")),
        **options,
    )
    serve(service, settings, announce=lambda line: click.echo(plain(line), err=True))


def _listed(text: str) -> tuple[str, ...]:
    return tuple(text.lower().replace(",", " ").split())
