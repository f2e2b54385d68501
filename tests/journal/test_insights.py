"""Statistics, the graph and merging tags."""

import json
import re

import pytest
from support.journals import add, fill

from backstory.errors import InvalidInput, NotFound
from backstory.journal.host import Host


@pytest.fixture
def filled(journal):
    rows = [
        {"timestamp": "2024-12-31T23:59:59Z", "project_number": 7, "tags": ["a", "b"]},
        {"timestamp": "2025-01-01", "project_number": 7, "tags": ["b"], "entry_type": "bug_fix"},
        {"timestamp": "2025-01-06", "project_number": 7, "significance_type": "release"},
        {"timestamp": "2025-01-07", "project_number": 9, "project": "tide"},
        {"timestamp": "2025-01-07", "content_type": "commit"},
        {"timestamp": "2025-01-07"},
    ]
    fill(journal, [{"content": f"Note {n}", **row} for n, row in enumerate(rows)], wait=False)
    journal.link(2, 1, "resolved")
    journal.link(2, 6, "caused")
    journal.delete(6)
    return journal


def periods(reply):
    return [(one["period"], one["count"]) for one in reply["entriesByPeriod"]]


def drawn(reply):
    return sorted(map(int, re.findall(r'^    E(\d+)\["', reply["mermaid"], re.M)))


def test_statistics_count_live_notes_by_period(filled):
    weekly = filled.statistics()
    assert periods(weekly) == [("2025-W01", 2), ("2025-W00", 1), ("2024-W53", 1)]
    assert weekly["entriesByType"] == {"bug_fix": 1, "personal_reflection": 3}
    assert weekly["decisionDensity"] == [{"period": "2025-W01", "significantCount": 1}]
    assert weekly["activityTrend"]["growthPercent"] == 100
    assert weekly["causalMetrics"] == {"blocked_by": 0, "resolved": 1, "caused": 0}
    assert weekly["relationshipComplexity"] == {"totalRelationships": 1, "avgPerEntry": 0.25}
    monthly = filled.statistics(group_by="month", content_type="all")
    assert periods(monthly) == [("2025-01", 4), ("2024-12", 1)]
    ranged = filled.statistics(group_by="day", end_date="2025-01-01", project_breakdown=True)
    assert periods(ranged) == [("2025-01-01", 1), ("2024-12-31", 1)]
    assert ranged["dateRange"] == {"startDate": "", "endDate": "2025-01-01"}
    assert ranged["projectBreakdown"] == [{"project_number": 7, "entry_count": 2}]


def test_an_empty_journal_has_empty_figures(journal):
    assert periods(journal.statistics()) == journal.insights()["projects"] == []
    assert journal.graph()["mermaid"] is None


def test_insights_compare_projects_and_repositories(filled):
    assert filled.insights()["projects"] == [
        {
            "project_number": 7,
            "entry_count": 3,
            "first_entry": "2024-12-31",
            "last_entry": "2025-01-06",
            "active_days": 3,
            "top_tags": [{"name": "b", "count": 2}, {"name": "a", "count": 1}],
        }
    ]
    add(filled, "Back at it", project_number=9)
    reply = filled.insights(min_entries=1)
    assert [one["percentage"] for one in reply["time_distribution"]] == ["60.0", "40.0"]
    assert reply["inactive_projects"] == [{"project_number": 7, "last_entry_date": "2025-01-06"}]
    assert [one["project"] for one in reply["repositories"]] == ["tide"]


def test_the_graph_stops_at_its_depth_and_survives_a_cycle(journal):
    fill(journal, [f"Step {number}" for number in range(8)], wait=False)
    for number in range(1, 9):
        journal.link(number, number % 8 + 1, "caused" if number == 1 else "references")
    assert drawn(journal.graph(1, depth=1)) == [1, 2, 8]
    assert drawn(journal.graph(1, depth=3)) == [1, 2, 3, 4, 6, 7, 8]
    assert drawn(journal.graph(1, relationship_type="caused")) == [1, 2]
    assert drawn(journal.graph(relationship_type="caused")) == [1, 2]
    assert journal.graph()["relationship_count"] == 8
    cut = journal.graph(1, limit=2)
    assert (drawn(cut)[0], cut["entry_count"], cut["truncated"]) == (1, 2, True)
    journal.delete(2)
    assert drawn(journal.graph(1)) == [1, 7, 8]
    with pytest.raises(NotFound):
        journal.graph(2)


def test_text_stays_text_in_the_graph(journal):
    add(journal, '"]\nclick E1 x\n```<b>%%{a}%%#35;', tags=["odd"])
    lines = journal.graph(tags=["odd"])["mermaid"].splitlines()
    label = re.fullmatch(r'    E1\["#1: (.*)<br/>personal_reflection"\]', lines[2])[1]
    decoded = re.sub(r"#(\d+);", lambda found: chr(int(found[1])), label)
    assert decoded == '"] click E1 x ```<b>%%{a}%%#35;'
    assert not set(label) & set('"`<>%[]{}')


def test_merging_tags_keeps_versions_and_reaches_deleted_entries(journal):
    for tags in (["db", "x"], ["database", "db"], ["db"], ["DB"]):
        add(journal, "A note", tags=tags)
    journal.delete(3)
    assert journal.merge_tags("db", "database")["entriesUpdated"] == 3
    journal.undelete(3)
    tags = [journal.get(number)["entry"]["tags"] for number in (1, 2, 3, 4)]
    assert tags == [["database", "x"], ["database"], ["database"], ["DB"]]
    with pytest.raises(NotFound):
        journal.merge_tags("db", "database")
    for target in ("x", " "):
        with pytest.raises(InvalidInput):
            journal.merge_tags("x", target)
    assert journal.undo(1)["entry"]["tags"] == ["db", "x"]


def test_the_commands_print_the_same_figures(cli):
    for text in ("One", "Two"):
        cli("add", text, "--tag", "old", "--project-number", 7)
    cli("link", 1, 2)
    assert "Entries: 2. Links: 1." in cli("stats", "--project-breakdown").stdout
    assert "Entries changed: 2" in cli("merge-tags", "old", "new").stdout
    assert re.search(r"#7 +2 .* new", cli("insights", "--min-entries", 1).stdout)
    assert "E1 -->|references| E2" in cli("graph", 1).stdout


def test_stats_accounts_for_every_entry_that_was_added(cli, tmp_path):
    rows = [{"content_type": "commit", "project": "shop"}] * 3 + [
        {"content_type": "message", "project": "shop"},
        {"content_type": "commit", "project": "blog"},
    ]
    file = tmp_path / "history.jsonl"
    lines = (json.dumps(row | {"content": f"Change {n}"}) for n, row in enumerate(rows))
    file.write_text("\n".join(lines))
    assert "5 added" in cli("import", file, "--no-wait").stdout

    assert cli("stats").stdout.startswith("Notes: 0. Links: 0.\nCommits: 4. Conversations: 1.")
    assert cli("stats", "--content-type", "all").stdout.startswith("Entries: 5. Links: 0.\n\n")
    shop = cli("stats", "--project", "shop", "--json").reply
    assert shop["otherContentTypes"] == {"commit": 3, "message": 1}
    for command in ("recent", "insights"):
        assert "--content-type all" in cli(command).stderr


def test_stats_says_how_many_entries_other_projects_have(journal, tmp_path):
    journal.add("Posts are Markdown.", project="blog")
    here = Host(journal).working_in(tmp_path, own_project=True)
    assert (here.statistics()["totalEntries"], here.statistics()["inOtherProjects"]) == (0, 1)
    assert "inOtherProjects" not in here.statistics(project="all")
