"""What each worker set out to do and what it was told, kept outside the journal."""

import json
import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Step:
    worker: int
    kind: str
    began: float
    # When it was answered or its worker was killed.
    ended: float = float("inf")
    outcome: str = "unfinished"
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def is_acknowledged(self) -> bool:
        return self.outcome == "acknowledged"


class Ledger:
    """One appended line an event. Such a write is whole or absent, and outlives its process."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def begin(self, worker: int, kind: str, **facts: Any) -> None:
        self._append(worker, "began", kind, facts)

    def end(self, worker: int, outcome: str, **facts: Any) -> None:
        self._append(worker, outcome, None, facts)

    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def steps(self) -> list[Step]:
        steps, current = [], {}
        for line in self._path.read_bytes().split(b"\n")[:-1]:
            worker, moment, event, kind, facts = json.loads(line)
            if kind:
                steps.append(Step(worker, kind, moment, facts=facts))
                current[worker] = steps[-1]
            elif step := current.pop(worker, None):
                step.ended, step.outcome = moment, event
                step.facts |= facts
        return steps

    def close(self) -> None:
        os.close(self._descriptor)

    def _append(self, worker: int, event: str, kind: str | None, facts: dict[str, Any]) -> None:
        line = json.dumps([worker, time.monotonic(), event, kind, facts])
        os.write(self._descriptor, f"{line}\n".encode())
