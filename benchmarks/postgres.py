"""Search latency on PostgreSQL. The target is a median under 40 ms at 100,000 entries.

Starts a scratch server from the programs on PATH, and fills it from a corpus or, to save the
time that embedding takes, from a SQLite journal that is already embedded.
"""

import argparse
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from scratch_postgres import scratch_postgres

from backstory import Journal
from backstory.model import MODES
from backstory.opening import open_store
from backstory.sources.recall_set import read_recall_set
from backstory.store.entries import COLUMNS

TARGET_MS = 40
SERVER_SETTINGS = {"shared_buffers": "4GB", "maintenance_work_mem": "4GB", "max_wal_size": "4GB"}


def copy_journal(path, url, entries):
    with (
        closing(open_store(str(path), read_only=True)) as source,
        closing(open_store(url)) as target,
        source.db.reading(),
        target.db.connection() as connection,
    ):

        def copy(table, columns, condition="true"):
            with connection.cursor().copy(f"COPY {table} ({columns}) FROM STDIN") as rows:
                for row in source.db.rows(f"SELECT {columns} FROM {table} WHERE {condition}"):
                    rows.write_row(row)

        copy("memory_journal", ", ".join(COLUMNS), f"id <= {entries}")
        copy("tags", "id, name, usage_count")
        copy("entry_tags", "entry_id, tag_id", f"entry_id <= {entries}")
        # The same indexes are built several times faster at one go than row by row.
        names = ("backstory_postings", "backstory_nearest")
        indexes = [target.db.value(f"SELECT pg_get_indexdef('{one}'::regclass)") for one in names]
        target.db.run(f"DROP INDEX {', '.join(names)}")
        target.words.catch_up()
        copy("backstory_space", "model, fingerprint, dimensions, rotation")
        copy("embeddings", "entry_id, embedding, model_name", f"entry_id <= {entries}")
        copy("backstory_tokens", "entry_id, layout, bits", f"entry_id <= {entries}")
        for index in indexes:
            target.db.run(index)
        target.db.run("ALTER INDEX backstory_postings ALTER COLUMN 1 SET STATISTICS 0")
        target.db.run("DELETE FROM backstory_unembedded")


def milliseconds(journal, queries, **options):
    times = []
    for query in queries:
        started = time.perf_counter()
        reply = journal.search(query, **options)
        times.append(1000 * (time.perf_counter() - started))
        if reply.get("degraded"):
            sys.exit(f"A search was degraded: {reply['hint']}")
    return times


def measure(journal, queries):
    milliseconds(journal, queries[:20])
    cases = {mode: {"mode": mode} for mode in MODES}
    cases["auto, one year"] = {"start_date": "2020-01-01", "end_date": "2020-12-31"}
    cases["auto, one week"] = {"start_date": "2020-06-01", "end_date": "2020-06-07"}
    print(f"{'search':<16}{'p50 ms':>8}{'p95 ms':>8}")
    medians = {}
    for name, options in cases.items():
        times = milliseconds(journal, queries, **options)
        medians[name] = statistics.median(times)
        print(f"{name:<16}{medians[name]:>8.1f}{statistics.quantiles(times, n=20)[-1]:>8.1f}")
    writes = []
    for query in queries[:100]:
        started = time.perf_counter()
        journal.add(f"A note that says: {query}")
        writes.append(1000 * (time.perf_counter() - started))
    p95 = statistics.quantiles(writes, n=20)[-1]
    print(f"{'a write':<16}{statistics.median(writes):>8.1f}{p95:>8.1f}")
    return medians["auto"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--corpus", type=Path, help="a file to import and embed")
    source.add_argument("--journal", type=Path, help="an embedded SQLite journal to copy")
    parser.add_argument("--entries", type=int, default=100_000, help="how much of it to copy")
    parser.add_argument("--queries", type=Path, required=True, help="a recall set's folder")
    options = parser.parse_args()
    queries = [query.text for query in read_recall_set(options.queries).queries]
    with (
        scratch_postgres(**SERVER_SETTINGS) as server,
        tempfile.TemporaryDirectory() as folder,
        Journal(server.url, folder=folder) as journal,
        closing(open_store(server.url)) as store,
    ):
        started = time.perf_counter()
        if options.journal:
            copy_journal(options.journal, server.url, options.entries)
        else:
            journal.import_path(options.corpus)
        # What autovacuum would have done before long.
        store.db.run("VACUUM ANALYZE")
        entries, embedded = store.vocabulary.totals()[0], store.vectors.count()
        print(
            f"{entries:,} entries, {embedded:,} embedded, "
            f"{store.maintenance.size() / 1e6:,.0f} MB, "
            f"loaded in {time.perf_counter() - started:.0f} s; {len(queries)} queries"
        )
        if measure(journal, queries) >= TARGET_MS and entries <= 100_000:
            sys.exit(f"The default search misses the target of {TARGET_MS} ms.")


if __name__ == "__main__":
    main()
