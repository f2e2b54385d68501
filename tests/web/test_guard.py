import json
import mimetypes
import os
import signal
import socket
import subprocess
from http.cookiejar import CookieJar
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest
from support.journals import add
from support.pages import ORIGIN, client_of
from support.running import COMMAND

from backstory import Journal, limits
from backstory.web import app


@pytest.fixture
def journal(sqlite_journal):
    add(sqlite_journal, "The launch is in March")
    return sqlite_journal


def test_the_token_is_exchanged_for_a_cookie_confined_to_a_secret_path(web):
    response = web.get(f"{ORIGIN}/?token={web.keys.token}", follow_redirects=False)
    assert response.headers["location"] == f"{web.keys.base}/"
    cookie = response.headers["set-cookie"]
    assert f"Path={web.keys.base};" in cookie
    assert "HttpOnly" in cookie
    assert web.keys.token not in cookie + web.get("/").text


@pytest.mark.parametrize("address", ["/", "/entries/1", "/status", "/?token=", "/?token=wröng"])
def test_nothing_is_shown_without_the_token(web, address):
    web.cookies.clear()
    for response in (web.get(address), web.get(ORIGIN + address)):
        assert response.status_code == 403
        assert "backstory ui" in response.text
        assert "March" not in response.text
        assert web.keys.base not in response.text


def test_an_earlier_runs_token_opens_nothing(web, journal):
    assert client_of(journal).get(f"{ORIGIN}/?token={web.keys.token}").status_code == 403


@pytest.mark.parametrize("host", ["example.com", "127.0.0.1.example.com:7410", ""])
def test_another_host_name_is_refused(web, host):
    cookie = f"backstory={web.keys.cookie}"
    assert web.get("/", headers={"Host": "localhost:1", "Cookie": cookie}).status_code == 200
    assert web.get("/", headers={"Host": host, "Cookie": cookie}).status_code == 400


@pytest.mark.parametrize("origin", ["https://example.com", "http://127.0.0.1:7411", "null", None])
def test_a_write_from_another_origin_is_refused(web, journal, origin):
    del web.headers["Origin"]
    headers = {"Origin": origin} if origin else {}
    assert web.post("/entries/1/delete", data={"version": 1}, headers=headers).status_code == 403
    assert journal.get(1)["entry"]["version"] == 1


def test_following_a_link_never_writes(web, journal):
    assert web.get("/entries/1/delete?version=1").status_code == 404
    assert journal.get(1)["entry"]["version"] == 1


@pytest.mark.parametrize("address", ["/", "/nowhere", f"{ORIGIN}/", f"{ORIGIN}/static/page.js"])
def test_every_reply_carries_the_policy(web, address):
    headers = web.get(address).headers
    assert headers["content-security-policy"].startswith("default-src 'none'")
    assert "unsafe" not in headers["content-security-policy"]
    assert headers["referrer-policy"] == "same-origin"
    assert headers["cache-control"] == "no-store"


def test_an_oversized_upload_is_refused(web, journal):
    file = ("big.bin", bytes(limits.ATTACHMENT_BYTES + 2 * limits.MB))
    response = web.post("/entries/1/attach", files={"file": file})
    assert (response.status_code, "10 MB" in response.text) == (413, True)


def test_a_write_returns_only_to_the_page_itself(web):
    data = {"back": "//example.com/"}
    response = web.post("/entries/1/reinstate", data=data, follow_redirects=False)
    assert response.headers["location"].startswith(f"{web.keys.base}/")


def test_a_read_only_journal_can_be_read_and_says_why_it_cannot_be_changed(journal, path):
    with Journal(path, read_only=True) as reader:
        web = client_of(reader)
        assert {web.get(page).status_code for page in ("/", "/review", "/status")} == {200}
        assert "read-only" in web.post("/entries/1/delete", data={"version": 1}).text


def test_a_busy_port_is_an_error_only_if_it_was_asked_for(cli, journal, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        result = cli("ui", "--port", port)
        assert (result.exit_code, f"Cannot listen on port {port}" in result.stderr) == (1, True)
        monkeypatch.setattr(app, "DEFAULT_PORT", port)
        with app.PageServer(journal) as other:
            assert f":{port}/" not in other.url


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send Ctrl+C to one process")
def test_the_command_prints_an_address_that_works_until_interrupted(journal, path):
    command = [*COMMAND, "--db", path, "ui", "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            url = json.loads(b"".join(process.stdout.readline() for _ in range(4)))["url"]
            opener = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()))
            with opener.open(url, timeout=60) as response:
                assert b"The launch is in March" in response.read()
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30) == (b"", b"")
            assert process.returncode == 0
        finally:
            process.kill()


def test_scripts_keep_their_type_on_a_system_that_calls_them_plain_text(journal):
    mimetypes.add_type("text/plain", ".js")
    response = client_of(journal).get(f"{ORIGIN}/static/page.js")
    assert response.headers["content-type"].startswith("text/javascript")
