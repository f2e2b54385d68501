"""How each real agent is pointed at the scripted model, run, and made to use its own tools.

Nothing here concerns Backstory: that is for `install` to do.
"""

import json

from support.scripted_model import Step


class RealAgent:
    # Set for a program that is too large for CI, whose tests run only once it has been installed.
    optional_program = ""
    can_resume = True

    def __init__(self, shop, url):
        self.shop, self.url = shop, url

    def own_tool(self, name, arguments):
        return Step(tool=name, arguments=arguments)

    def report(self, text):
        return Step(text)

    def delegate(self, task):
        """None if it cannot start a subagent here."""

    def preparation(self):
        """The steps that it needs before it can call a server's tools."""
        return []

    def wait(self):
        """The steps by which it waits for a subagent."""
        return []


class ClaudeCode(RealAgent):
    def environment(self):
        return {
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": self.url,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
            "MCP_TIMEOUT": "120000",
        }

    def settings(self):
        return {".claude/settings.json": '{"permissions": {"allow": ["Read"]}}\n'}

    def command(self, prompt, resume):
        # A person would approve these when asked. Searching is left to `install`.
        approved = ["--allowedTools", "Bash,Agent,mcp__backstory__create_entry"]
        options = ["--permission-mode", "default", *approved, *["--continue"] * resume]
        return ["claude", *options, "-p", prompt]

    def touch(self, path):
        return Step(tool="Read", arguments={"file_path": str(self.shop / path)})

    def run(self, command):
        return Step(tool="Bash", arguments={"command": command})

    def own_tool(self, name, arguments):
        return super().own_tool(f"mcp__backstory__{name}", arguments)

    def delegate(self, task):
        given = {"description": "Audit", "prompt": task, "subagent_type": "general-purpose"}
        return Step(tool="Agent", arguments=given)


class Codex(RealAgent):
    def environment(self):
        return {"SCRIPTED_KEY": "dummy"}

    def settings(self):
        lines = [
            "# A comment to keep.",
            'model_provider = "scripted"',
            "check_for_update_on_startup = false",
            "analytics.enabled = false",
            "",
            "[model_providers.scripted]",
            'name = "scripted"',
            f'base_url = "{self.url}/v1"',
            'env_key = "SCRIPTED_KEY"',
            "",
            f"[projects.{json.dumps(str(self.shop))}]",
            'trust_level = "trusted"',
        ]
        return {".codex/config.toml": "\n".join(lines) + "\n"}

    def command(self, prompt, resume):
        # The flag stands for the step that `install` leaves to the user.
        options = ["--sandbox", "workspace-write", "--dangerously-bypass-hook-trust"]
        return ["codex", "exec", *options, *["resume", "--last"] * resume, prompt]

    def touch(self, path):
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n+# Rounded.\n*** End Patch"
        return self._script("apply_patch", patch)

    def run(self, command):
        return self._script("exec_command", {"cmd": command, "yield_time_ms": 30_000})

    def own_tool(self, name, arguments):
        return self._script(f"mcp__backstory__{name}", arguments)

    def delegate(self, task):
        return Step(tool="spawn_agent", arguments={"task_name": "audit", "message": task})

    def wait(self):
        return [Step(tool="wait_agent", arguments={"timeout_ms": 120_000})]

    def _script(self, tool, given):
        script = (
            f'// @exec: {{"yield_time_ms": 120000}}\ntext(await tools.{tool}({json.dumps(given)}))'
        )
        return Step(tool="exec", arguments=script)


class Gemini(RealAgent):
    def environment(self):
        return {
            "GEMINI_API_KEY": "dummy",
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "GEMINI_CLI_NO_RELAUNCH": "true",
        }

    def settings(self):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        }
        # A person would approve these when asked. Searching is left to `install`.
        approved = json.dumps(["run_shell_command", "invoke_agent", "mcp_backstory_create_entry"])
        rule = f'[[rule]]\ntoolName = {approved}\ndecision = "allow"\npriority = 100\n'
        return {
            ".gemini/settings.json": json.dumps(settings, indent=2),
            ".gemini/trustedFolders.json": json.dumps({str(self.shop): "TRUST_FOLDER"}),
            ".gemini/policies/approved.toml": rule,
        }

    def command(self, prompt, resume):
        return ["gemini", "-m", "gemini-2.5-pro", *["--resume", "latest"] * resume, "-p", prompt]

    def touch(self, path):
        return Step(tool="read_file", arguments={"file_path": path})

    def run(self, command):
        return Step(tool="run_shell_command", arguments={"command": command})

    def delegate(self, task):
        return Step(tool="invoke_agent", arguments={"agent_name": "generalist", "prompt": task})

    def report(self, text):
        return Step(tool="complete_task", arguments={"result": {"response": text}})


class OpenCode(RealAgent):
    def environment(self):
        off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        return {f"OPENCODE_DISABLE_{name}": "1" for name in off} | {"npm_config_offline": "true"}

    def settings(self):
        settings = {
            # OpenCode adds this if it is missing.
            "$schema": "https://opencode.ai/config.json",
            "share": "disabled",
            "model": "anthropic/claude-sonnet-4-5",
            "provider": {
                "anthropic": {"options": {"baseURL": f"{self.url}/v1", "apiKey": "dummy"}}
            },
        }
        return {".config/opencode/opencode.json": json.dumps(settings, indent=2)}

    def command(self, prompt, resume):
        # It would put quotes around an argument that has spaces.
        return ["opencode", "run", *["--continue"] * resume, *prompt.split()]

    def touch(self, path):
        return Step(tool="read", arguments={"filePath": str(self.shop / path)})

    def run(self, command):
        return Step(tool="bash", arguments={"command": command, "description": "Refund"})

    def delegate(self, task):
        given = {"description": "Audit", "prompt": task, "subagent_type": "general"}
        return Step(tool="task", arguments=given)


class Copilot(RealAgent):
    def environment(self):
        return {
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "COPILOT_PROVIDER_BASE_URL": self.url,
            "COPILOT_PROVIDER_API_KEY": "dummy",
            "COPILOT_MODEL": "claude-sonnet-4-5",
        }

    def settings(self):
        return {".copilot/mcp-config.json": "{}\n"}

    def command(self, prompt, resume):
        # A person would approve these when asked.
        approved = ["--allow-tool=shell", "--allow-tool=backstory(create_entry)"]
        return ["copilot", *approved, *["--continue"] * resume, "-p", prompt]

    def touch(self, path):
        return Step(tool="view", arguments={"path": str(self.shop / path)})

    def run(self, command):
        return Step(tool="bash", arguments={"command": command, "description": "Refund"})

    def delegate(self, task):
        given = {"agent_type": "explore", "name": "audit", "description": "Audit", "prompt": task}
        return Step(tool="task", arguments=given | {"mode": "sync"})


class Pi(RealAgent):
    def environment(self):
        return {"ANTHROPIC_API_KEY": "dummy", "PI_OFFLINE": "1"}

    def settings(self):
        models = {"providers": {"anthropic": {"baseUrl": self.url}}}
        return {".pi/agent/models.json": json.dumps(models), ".pi/agent/mcp.json": "{}\n"}

    def command(self, prompt, resume):
        model = ["--model", "anthropic/claude-sonnet-4-5"]
        return ["pi", *model, *["--continue"] * resume, "-p", prompt]

    def touch(self, path):
        return Step(tool="read", arguments={"path": path})

    def run(self, command):
        return Step(tool="bash", arguments={"command": command})


class Cline(RealAgent):
    optional_program = "cline"
    # That takes a terminal.
    can_resume = False

    def environment(self):
        return {"CLINE_NO_AUTO_UPDATE": "1", "CLINE_SESSION_BACKEND_MODE": "local"}

    def settings(self):
        chosen = {"provider": "anthropic", "apiKey": "dummy", "baseUrl": f"{self.url}/v1"}
        chosen["model"] = "claude-sonnet-4-5"
        entry = {"settings": chosen, "updatedAt": "2026-01-01T00:00:00Z", "tokenSource": "manual"}
        saved = {"version": 1, "lastUsedProvider": "anthropic", "providers": {"anthropic": entry}}
        return {".cline/data/settings/providers.json": json.dumps(saved)}

    def command(self, prompt, resume):
        return ["cline", "--act", prompt]

    def touch(self, path):
        return Step(tool="read_files", arguments={"files": [{"path": str(self.shop / path)}]})

    def run(self, command):
        return Step(tool="run_commands", arguments={"commands": [command]})

    def delegate(self, task):
        return Step(tool="spawn_agent", arguments={"systemPrompt": "Audit", "task": task})


class Droid(RealAgent):
    optional_program = "droid"
    # That fails without Factory's servers.
    can_resume = False

    def environment(self):
        return {"FACTORY_API_KEY": "dummy", "FACTORY_DROID_AUTO_UPDATE_ENABLED": "false"}

    def settings(self):
        model = {"model": "scripted", "displayName": "scripted", "provider": "anthropic"}
        models = {"customModels": [model | {"baseUrl": self.url, "apiKey": "dummy"}]}
        return {".factory/settings.json": json.dumps(models, indent=2)}

    def command(self, prompt, resume):
        return ["droid", "exec", "-m", "custom:scripted-0", "--auto", "high", prompt]

    def touch(self, path):
        return Step(tool="Read", arguments={"file_path": str(self.shop / path)})

    def run(self, command):
        risk = {"summary": "Refund", "riskLevel": "low", "riskLevelReason": "A test"}
        return Step(tool="Execute", arguments={"command": command} | risk)

    def preparation(self):
        wanted = "select:backstory___search_entries,backstory___create_entry"
        return [Step(tool="ToolSearch", arguments={"query": wanted})]


REAL_AGENTS = {
    "claude-code": ClaudeCode,
    "codex": Codex,
    "gemini": Gemini,
    "opencode": OpenCode,
    "copilot": Copilot,
    "pi": Pi,
    "cline": Cline,
    "droid": Droid,
}
