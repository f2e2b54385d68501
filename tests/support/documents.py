"""Reading a checkout's documents, and looking at what became of them."""


def ingest(journal, folder=None):
    """How many entries were added, changed and withdrawn."""
    reply = journal.ingest_docs(folder, wait=False)
    assert reply["success"], reply
    return reply["created"], reply["updated"], reply["withdrawn"]


def hits(journal, words, **options):
    return journal.search(words, mode="fts", full=True, **options)["entries"]


def hit(journal, words, **options):
    (found,) = hits(journal, words, **options)
    return found


def stored(journal):
    return journal.recent(content_type="doc", limit=500)["entries"]


def edit(checkout, name, old, new):
    text = (checkout.root / name).read_text("utf-8")
    assert old in text
    return checkout.write({name: text.replace(old, new)})


def record(number, title, status, decision="We will do it."):
    return (
        f"# {number}. {title}\n\nDate: 2017-07-{10 + number}\n\n## Status\n\n{status}\n\n"
        f"## Context\n\nSomething had to be chosen.\n\n## Decision\n\n{decision}\n"
    )
