import time
from contextlib import closing

import pytest
from support.journals import add, texts
from support.proxy import Proxy
from support.serving import http_server

from backstory import BackstoryError, Journal, team
from backstory.notes import sharing


@pytest.fixture
def proxy(postgres_location):
    with closing(Proxy(postgres_location)) as started:
        yield started


@pytest.fixture
def member(path, proxy, postgres_location):
    with Journal(postgres_location) as shared:
        add(shared, "The team rotates the deploy key.")
    with Journal(path, team_db=proxy.url, author="member") as journal:
        add(journal, "My copy of the deploy key expired.")
        yield journal


def sources(reply):
    return sorted(hit["source"] for hit in reply["entries"]), reply.get("degraded", False)


def wait_for_the_team(member):
    deadline = time.monotonic() + 30
    while sources(member.search("deploy key")) != (["personal", "team"], False):
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("was_connected", [False, True])
@pytest.mark.parametrize("outage", ["cut", "stall"])
def test_search_goes_on_without_the_team_and_takes_it_back(
    member, proxy, monkeypatch, outage, was_connected
):
    if was_connected:
        wait_for_the_team(member)
    getattr(proxy, outage)()
    with monkeypatch.context() as patch:
        patch.setattr(team, "READ_SECONDS", 0.2)
        found = member.search("deploy key")
        assert sources(found) == (["personal"], True)
        assert "team journal" in found["hint"]
        assert sources(member.between("2000-01-01", "2999-01-01")) == (["personal"], True)
    proxy.mend()
    wait_for_the_team(member)


@pytest.mark.parametrize("outage", ["cut", "stall"])
def test_a_share_that_failed_can_be_repeated_and_arrives_once(member, proxy, monkeypatch, outage):
    wait_for_the_team(member)
    getattr(proxy, outage)()
    with monkeypatch.context() as patch:
        patch.setattr(sharing, "WRITE_SECONDS", 0.2)
        reply = member.add("Worth sharing.", share_with_team=True)
    assert (reply["sharedWithTeam"], "kept" in reply["teamError"]) == (False, True)
    assert texts(member.recent(1)) == ["Worth sharing."]
    proxy.mend()
    assert member.update(reply["entry"]["id"], share_with_team=True)["sharedWithTeam"]
    assert texts(member.recent(source="team")).count("Worth sharing.") == 1


def test_the_first_call_after_a_restart_succeeds(proxy):
    with Journal(proxy.url) as journal:
        add(journal, "Before.")
        proxy.cut()
        proxy.mend()
        add(journal, "After.")
        assert texts(journal.recent()) == ["After.", "Before."]


def test_a_write_cut_off_half_way_fails_and_leaves_nothing(proxy):
    with Journal(proxy.url) as journal:
        store = journal._context.personal.store

        def write():
            with store.writing():
                add(journal, "Never committed.")
                proxy.cut()

        with pytest.raises(BackstoryError, match="cannot be reached"):
            write()
        proxy.mend()
        assert journal.recent()["count"] == 0


def test_an_http_server_reports_an_outage_and_outlives_it(proxy, postgres_location):
    with Journal(postgres_location) as journal:
        token = journal.create_token("member")["token"]
    with http_server(proxy.url) as server:

        def statuses():
            return server.request("GET", "/health").status, server.send(token=token).status

        proxy.cut()
        assert statuses() == (503, 503)
        proxy.mend()
        assert statuses() == (200, 200)
