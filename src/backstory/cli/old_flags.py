"""memory-journal-mcp's flags and variables that Backstory does not act on."""

import logging
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import click

from backstory.errors import Misconfigured

_OFF = ("", "0", "false", "no", "off")
_GIVEN = "backstory.old_flags"
_log = logging.getLogger(__name__)


class OldSetting(NamedTuple):
    flag: str | None
    variable: str | None = None
    is_switch: bool = False


def _paired(name: str, is_switch: bool = False) -> OldSetting:
    return OldSetting(f"--{name}", name.upper().replace("-", "_"), is_switch)


IGNORED = (
    OldSetting("--rules-file", "RULES_FILE_PATH"),
    OldSetting("--skills-dir", "SKILLS_DIR_PATH"),
    OldSetting("--workflow-summary", "MEMORY_JOURNAL_WORKFLOW_SUMMARY"),
    _paired("instruction-level"),
    _paired("flag-vocabulary"),
    OldSetting("--audit-log", "AUDIT_LOG_PATH"),
    OldSetting("--no-audit-redact", is_switch=True),
    _paired("audit-reads", is_switch=True),
    _paired("audit-log-max-size"),
    OldSetting("--codemode-max-result-size", "CODE_MODE_MAX_RESULT_SIZE"),
    _paired("codemode-internal-full-access", is_switch=True),
    OldSetting("--briefing-entries", "BRIEFING_ENTRY_COUNT"),
    OldSetting("--briefing-summaries", "BRIEFING_SUMMARY_COUNT"),
    OldSetting("--briefing-issues", "BRIEFING_ISSUE_COUNT"),
    OldSetting("--briefing-prs", "BRIEFING_PR_COUNT"),
    OldSetting("--briefing-milestones", "BRIEFING_MILESTONE_COUNT"),
    OldSetting("--briefing-workflows", "BRIEFING_WORKFLOW_COUNT"),
    OldSetting("--briefing-copilot", "BRIEFING_COPILOT_REVIEWS", is_switch=True),
    _paired("briefing-include-team", is_switch=True),
    _paired("briefing-pr-status", is_switch=True),
    _paired("briefing-workflow-status", is_switch=True),
    OldSetting("--backup-interval"),
    OldSetting("--keep-backups"),
    OldSetting("--vacuum-interval"),
    OldSetting("--rebuild-index-interval"),
    OldSetting("--digest-interval"),
    OldSetting(None, "GITHUB_TOKEN"),
    OldSetting(None, "GITHUB_HOST"),
    OldSetting(None, "PROJECT_REGISTRY"),
)
# To ignore one of these would let in callers whom it was meant to keep out.
REFUSED = (
    _paired("oauth-enabled", is_switch=True),
    _paired("oauth-issuer"),
    _paired("oauth-audience"),
    _paired("oauth-jwks-uri"),
    _paired("oauth-clock-tolerance"),
    _paired("oauth-allow-plaintext-loopback", is_switch=True),
    _paired("team-default-role"),
    _paired("team-admin"),
)


def old_flags(function: Callable[..., Any]) -> Callable[..., Any]:
    for setting in (*IGNORED, *REFUSED):
        if setting.flag:
            function = click.option(
                setting.flag,
                is_flag=setting.is_switch,
                hidden=True,
                expose_value=False,
                callback=_remember,
            )(function)
    return function


def check_old_flags(transport: str) -> None:
    if refused := _in_use(REFUSED):
        raise Misconfigured(
            f"Backstory cannot enforce {', '.join(refused)}, and will not start without the "
            "access control that was asked for.",
            "Remove that setting, and control access with `backstory token` or --auth-token.",
        )
    if transport != "http" and os.environ.get("MCP_AUTH_SCOPES"):
        raise Misconfigured(
            "MCP_AUTH_SCOPES cannot be enforced on stdio, where there are no tokens.",
            "Unset it. For a server that only reads, pass --tool-filter readonly.",
        )
    for name in _in_use(IGNORED):
        _log.warning("%s has no meaning in Backstory, and is ignored.", name)


def _remember(context: click.Context, option: click.Parameter, value: Any) -> None:
    if value:
        context.meta.setdefault(_GIVEN, []).append(option.opts[0])


def _in_use(settings: tuple[OldSetting, ...]) -> list[str]:
    given = click.get_current_context().meta.get(_GIVEN, [])
    flags = [flag for flag, _, _ in settings if flag and flag in given]
    variables = [name for _, name, _ in settings if name]
    return flags + [name for name in variables if os.environ.get(name, "").lower() not in _OFF]
