"""Install the wheel outside the checkout, without extras, and use it: `make check-wheel`."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from http.cookiejar import CookieJar
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

from mcp import Client, StdioServerParameters

ROOT = Path(__file__).resolve().parents[1]
NOTE = "Store money as integer cents, because floats lose pennies."
# Shares no word with the note, so only the model can find it.
QUESTION = "how should currency amounts be represented"


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        wheel = build(folder)
        check_contents(wheel)
        program = install(wheel, folder / "environment")
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("BACKSTORY_", "TEAM_", "MCP_", "PYTHON", "DB_PATH"))
        }
        place = {"cwd": folder, "env": environment | {"BACKSTORY_DB": str(folder / "journal.db")}}
        check_commands(program, place)
        asyncio.run(check_server(program, place))
        check_page(program, place)
    print(f"{wheel.name} works: commands, the model, MCP and the web page.")


def uv(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *map(str, arguments)], check=True)


def build(folder: Path) -> Path:
    """By way of the source distribution, so that it is checked too."""
    uv("build", "--python", sys.executable, "--out-dir", folder, ROOT)
    with tarfile.open(next(folder.glob("*.tar.gz"))) as source:
        assert not any("node_modules" in name for name in source.getnames()), "npm is packed"
    return next(folder.glob("*.whl"))


def install(wheel: Path, environment: Path) -> str:
    uv("venv", "--python", sys.executable, environment)
    uv("pip", "install", "--python", environment, wheel)
    scripts = environment / ("Scripts" if sys.platform == "win32" else "bin")
    program = shutil.which("backstory", path=scripts)
    assert program, "the wheel installs no command"
    return program


def check_contents(wheel: Path) -> None:
    source = ROOT / "src"
    wanted = {
        path.relative_to(source).as_posix()
        for path in (source / "backstory").rglob("*")
        if path.is_file() and "__pycache__" not in path.parts and not path.name.startswith(".")
    }
    with zipfile.ZipFile(wheel) as archive:
        missing = wanted - set(archive.namelist())
    assert not missing, f"the wheel lacks {sorted(missing)}"


def check_commands(program: str, place: dict) -> None:
    def run(*arguments: str) -> bytes:
        return subprocess.check_output([program, *arguments], timeout=600, **place)

    assert b"search" in run("--help")
    run("add", NOTE)
    run("add", "The staging cluster restarts every Sunday.")
    run("reindex")
    check_answer(json.loads(run("search", QUESTION, "--json")))


async def check_server(program: str, place: dict) -> None:
    async with Client(StdioServerParameters(command=program, args=["serve"], **place)) as client:
        result = await client.call_tool("search_entries", {"query": QUESTION})
    check_answer(result.structured_content)


def check_answer(reply: dict) -> None:
    assert not reply.get("degraded"), reply
    assert reply["entries"][0]["content"] == NOTE, reply


def check_page(program: str, place: dict) -> None:
    browser = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))

    def fetch(address: str) -> str:
        with browser.open(address, timeout=60) as response:
            return response.read().decode()

    command = [program, "ui", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8", **place) as server:
        try:
            address = server.stdout.readline().strip()
            assert "integer cents" in fetch(address)
            assert fetch(urljoin(address, "/static/style.css"))
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
