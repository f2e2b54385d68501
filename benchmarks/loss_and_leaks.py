"""Long random runs of two people on two projects, checked after each step for a loss or a leak.

With `--without-rules`, each rule is taken out in turn, and the runs must then find a fault.
tests/support/two_people.py has the steps and the checks.
"""

import argparse
import logging
import os
import sys
import tempfile
from collections.abc import Collection
from pathlib import Path
from unittest.mock import patch

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))

from backstory.entries import erasure
from backstory.model import Checkpoint

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.two_people import STEPS, TwoPeople

# What stands in for the owner of each rule.
WITHOUT = {
    "1, a missing file erases": (
        "sync.team_folder.TeamFolder._hide",
        lambda folder, entry_id: erasure.erase(folder.store, [entry_id]),
    ),
    "1, a mention erases": (
        "ingest.off_the_record.asks_off_the_record",
        lambda text: "off the record" in text,
    ),
    "2, the preview binds nothing": ("upkeep.forget.bind_to_preview", lambda plan, seen: "id"),
    "3, automatic backups stay": (
        "entries.erasure.clean_automatic_backups",
        lambda store: ([], []),
    ),
    "3, a restore undoes erasures": (
        "upkeep.backups._Restore._apply_erasures",
        lambda restore, store, tombstones: None,
    ),
    "4, no gate in": (
        "entries.gate.InboundGate.admit",
        lambda gate, items: [
            getattr(one, "draft", one) for one in items if not isinstance(one, Checkpoint)
        ],
    ),
    "5, a turn of no project is in all": (
        "entries.gate.InboundGate._name_unplaced",
        lambda gate, drafts: None,
    ),
    "6, no gate out": (
        "sync.team_writes.refusals",
        lambda context, entries, project: [None] * len(entries),
    ),
    "7, a file never committed is a delete": (
        "sync.team_folder.TeamFolder._hide_missing",
        lambda folder, standing: [
            folder._hide(entry_id)
            for note_id, entry_id in [*folder.shared.by_id.items()]
            if note_id not in standing
        ],
    ),
}
# Without a rule, the steps are drawn from those that bear on it, so that short runs will do.
BEARING_ON = {
    "1": ("talk", "forget", "exchange"),
    "2": ("add", "forget_project"),
    "3": ("purge", "restore"),
    "4": ("exclude", "talk"),
    "5": ("talk",),
    "6": ("make_private", "add", "sync"),
    "7": ("add", "clean"),
}


def fault_of(seed: int, count: int, steps: Collection[str] = STEPS) -> Exception | None:
    with tempfile.TemporaryDirectory() as name, TwoPeople(Path(name).resolve(), seed) as people:
        try:
            people.run(count, steps)
        except Exception as error:
            return error
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--steps", type=int, default=60, help="in each run")
    parser.add_argument("--seed", type=int, default=0, help="of the first run")
    parser.add_argument("--without-rules", nargs="*", metavar="NUMBER", help="default: each")
    options = parser.parse_args()
    logging.getLogger("backstory").setLevel(logging.ERROR)
    seeds, failures = range(options.seed, options.seed + options.runs), 0
    if options.without_rules is None:
        for seed in seeds:
            if fault := fault_of(seed, options.steps):
                print(
                    f"Seed {seed}: {fault!r}",
                    *getattr(fault, "__notes__", ()),
                    sep="\n",
                    flush=True,
                )
                failures += 1
        print(f"{len(seeds):,} runs of {options.steps} steps: {failures} faults")
        return 1 if failures else 0
    # A module that was first imported during a patch would keep the stand-in.
    fault_of(0, 0)
    for name, (target, stand_in) in WITHOUT.items():
        if name[0] in (options.without_rules or name[0]):
            with patch(f"backstory.{target}", stand_in):
                steps = BEARING_ON[name[0]]
                faults = ((seed, fault_of(seed, options.steps, steps)) for seed in seeds)
                # Only the model's own checks count, and not a crash of the stand-in.
                found = next((one for one in faults if isinstance(one[1], AssertionError)), None)
            print(f"Rule {name}:", "seed {}, {}".format(*found) if found else "MISSED", flush=True)
            failures += not found
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
