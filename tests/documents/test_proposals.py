"""The places where proposals keep their status, and what a page does not show."""

import pytest
from support.documents import edit, hit, ingest

from backstory.sources.documents import parts_of

BODY = "\n\n## Summary\n\nOrders wait in a queue.\n"
CELLS = "| Title\n| Queue\n\n| Status\n//| Draft\n| {} :hand:\n\n| Created\n| 2021-03-04\n"
FORMS = {
    "peps/pep-0007.rst": "PEP: 7\nTitle: Queue\nAuthor: Ann,\n        Bo\nStatus: {}\n"
    "Created: 04-Mar-2021\n\nAbstract\n========\n\nOrders wait in a queue.\n",
    "bip-0007.md": "```\n  BIP: 7\n  Title: Queue\n  Status: {}\n  Created: 2021-03-04\n```" + BODY,
    "EIPS/eip-7.md": "---\neip: 7\ntitle: Queue\nstatus: {}\ncreated: 2021-03-04\n---" + BODY,
    "rfcs/7-queue.md": '+++\ntitle = "Queue"\nstatus = "{}"\ndate = 2021-03-04\n+++' + BODY,
    "proposals/0007-queue.md": "# Queue\n\n* Status: **{}** (2.0)\n* Start Date: 2021-03-04" + BODY,
    "jep/7/README.adoc": f'= Queue\n\n.Metadata\n[cols="1h,1"]\n|===\n{CELLS}|===\n\n== Why\n\nSo.',
    "jep/8/README.adoc": f"= Queue\n\n|===\n{CELLS}|===\n\n== Why\n\nSo.",
    "adr/7.adoc": "= Queue\n\n|===\n|Status |Date |By\n\n|{}\n|2021-03-04\n|Ann\n|===\n\nSo.",
    "rfd/0007/README.adoc": "= Queue\n:state: {}\n:revdate: 2021-03-04\n\nSo.",
    "oeps/oep-7.rst": "Queue\n=====\n\n.. list-table::\n\n   * - Status\n     - {}\n"
    "   * - Created\n     - 2021-03-04\n",
    "rfcs/7.md": "# Queue\n\n<table>\n<tr>\n<th>Status</th>\n<td><b>{}</b></td>\n</tr>\n"
    "<tr><th>Date</th><td>2021-03-04</td></tr>\n</table>" + BODY,
}


@pytest.mark.parametrize("path", FORMS)
@pytest.mark.parametrize(
    ("word", "status"),
    [("Final", "accepted"), ("Withdrawn", "rejected"), ("Active review", "proposed")],
)
def test_status_title_and_date(path, word, status):
    [part] = parts_of(path, FORMS[path].format(word))
    assert (part.record.status, part.date[:10]) == (status, "2021-03-04")
    assert part.title.endswith("Queue")


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("rfcs/withdrawn/0007-queue.md", "rejected"),
        ("accepted/2021/0007-queue.md", "accepted"),
        ("rfcs/accepted/README.md", None),
        ("blog/draft/queue.md", None),
    ],
)
def test_a_folder_may_give_the_status(path, status):
    [part] = parts_of(path, f"# Queue{BODY}")
    assert (part.record and part.record.status) == status


def test_a_status_beside_the_document_is_followed(sqlite_journal, shop):
    files = {
        "keps/7-poll/README.md": "# KEP-7: Poll\n\n## Summary\n\nAsk hourly.\n",
        "keps/7-poll/kep.yaml": "title: Poll\nstatus: implemented\ncreation-date: 2021-03-04\n",
        "keps/8-push/README.md": "# KEP-8: Push\n\n## Summary\n\nSend at once, not hourly.\n",
        "keps/8-push/kep.yaml": 'status: rejected # sadly\nreplaces:\n  - "/keps/7-poll"\n',
    }
    shop.write(files).commit()
    ingest(sqlite_journal)
    poll = hit(sqlite_journal, "ask hourly")
    assert (poll["status"], poll["timestamp"][:10]) == ("accepted", "2021-03-04")
    assert hit(sqlite_journal, "send")["status"] == "rejected"
    edit(shop, "keps/8-push/kep.yaml", "rejected", "implementable")
    ingest(sqlite_journal)
    push = hit(sqlite_journal, "hourly")
    assert (push["status"], push["supersedes"]) == ("accepted", poll["id"])


def test_mdx_is_read_as_it_is_rendered():
    text = (
        "import Tabs from '@theme/Tabs';\n\n# Queue {/*queue*/}\n\nOrders wait.\n\n"
        "{/* Not yet:\n\n```js\nretry()\n``` */}\n\n<Tabs>\n## Use\n\n"
        "Write `{/* a */}`:\n\n```jsx\n{/* b */}\n```\n</Tabs>\n"
    )
    assert [(part.line, part.title, part.text) for part in parts_of("docs/queue.mdx", text)] == [
        (3, "Queue", "Orders wait."),
        (14, "Queue > Use", "Write `{/* a */}`:\n\n```jsx\n{/* b */}\n```"),
    ]
