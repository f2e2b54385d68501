import pytest
from support.journals import add
from support.running import run_cli

from backstory import BackstoryError, Journal
from backstory.mcp.http import Callers, RateLimit
from backstory.mcp.http_settings import HttpSettings


def test_tokens_are_created_listed_and_revoked_from_the_command_line(location):
    def token(*arguments):
        return run_cli("--db", location, "token", *arguments)

    secret = token("create", "reviewer", "--read-only").stdout.strip()
    spare = token("create", "reviewer", "--json").reply
    token("create", "operator", "--admin")
    listed = token("list").stdout
    assert all(word in listed for word in ("reviewer", "read-only", "read-write", "admin"))
    assert secret not in listed
    assert token("revoke", spare["id"], "--json").reply["count"] == 1
    assert token("revoke", "Reviewer", "--json").reply["count"] == 1
    assert token("revoke", "reviewer").exit_code == 1
    live = [t["person"] for t in token("list", "--json").reply["tokens"] if not t["revokedAt"]]
    assert live == ["operator"]
    assert token("create", "both", "--admin", "--read-only").exit_code == 2
    assert token("create", " ").exit_code == 1


def test_a_token_is_never_written_to_the_journal(path):
    with Journal(path) as journal:
        secret = journal.create_token("member")["token"]
    stored = b"".join(file.read_bytes() for file in path.parent.glob("journal.db*"))
    assert b"member" in stored
    assert secret[5:].encode() not in stored


def test_personal_entries_are_shared_only_on_request(journal):
    entry_id = add(journal, "A private worry.")
    journal.delete(entry_id)
    with pytest.raises(BackstoryError, match="--share-existing"):
        journal.create_token("member")
    assert journal.list_tokens()["count"] == 0
    journal.create_token("member", share_existing=True)
    assert journal.undelete(entry_id)["entry"]["isPersonal"] is False


def test_one_token_does_not_open_personal_entries_in_postgres_to_a_team(postgres_location):
    with Journal(postgres_location) as journal:
        add(journal, "A private worry.")
        assert not Callers(journal, HttpSettings()).serves_team
        with pytest.raises(BackstoryError, match="marked personal"):
            Callers(journal, HttpSettings(auth_token="a-long-secret"))


def test_revoking_the_last_token_does_not_leave_the_server_open(journal):
    journal.create_token("member")
    journal.revoke_token("member")
    callers = Callers(journal, HttpSettings())
    assert [callers.identify(header) for header in ("", "Bearer", "Bearer  ")] == [None] * 3


def test_a_shared_server_has_no_second_journal(path, tmp_path):
    with Journal(path, team_db=tmp_path / "team.db") as journal:
        journal.create_token("member")
        with pytest.raises(BackstoryError, match="--team-db"):
            Callers(journal, HttpSettings())


@pytest.mark.parametrize(
    "exposing",
    [
        {"server_host": "0.0.0.0"},
        {"server_host": "::"},
        {"server_host": ""},
        {"server_host": "localhost.example.com"},
        {"public_origin": "https://memory.example.com"},
        {"trust_proxy": True},
        {"cors_origins": ("*",)},
    ],
)
def test_a_server_that_others_can_reach_needs_a_token(sqlite_journal, exposing):
    with pytest.raises(BackstoryError, match="token create"):
        Callers(sqlite_journal, HttpSettings(**exposing))
    callers = Callers(sqlite_journal, HttpSettings(**exposing, auth_token="a-long-secret"))
    assert callers.identify("bearer a-long-secret").is_admin
    assert callers.identify("Bearer a-long-secré") is None


def test_scopes_narrow_the_single_token(sqlite_journal):
    def rights(*scopes):
        settings = HttpSettings(auth_token="secret", auth_scopes=scopes)
        caller = Callers(sqlite_journal, settings).identify("Bearer secret")
        return caller.may_write, caller.is_admin

    assert [rights("read"), rights("read", "write")] == [(False, False), (True, False)]


def test_an_open_server_answers_to_addresses_and_its_own_names_only():
    settings = HttpSettings(server_host="0.0.0.0", public_origin="https://Memory.example.com/")
    hosts = ["192.0.2.7:3000", "[2001:db8::1]", "memory.example.com", "other.example.com", ""]
    assert list(map(settings.answers_to, hosts)) == [True, True, True, False, False]
    assert not HttpSettings().answers_to("192.0.2.7:3000")


def test_the_rate_limit_is_for_each_caller_and_lapses():
    moment = 0
    limit = RateLimit(2, clock=lambda: moment)
    assert [limit.wait_for(who) for who in "aaab"] == [0, 0, 60, 0]
    moment = 60
    assert limit.wait_for("a") == 0
