"""Checks that no text costs the query, date, word and excerpt code more than linear time.

Each input is one fragment repeated between an opening and an ending. It is timed at two sizes, and
the run fails if the time per character grows by more than a factor of three.
"""

import argparse
import itertools
import random
import sys
import time
from collections.abc import Callable, Iterator
from datetime import date

from backstory.text import excerpts, literals, passages, periods, query, times, words

FRAGMENTS = (
    *("a", "A", "1", "aB", "A1", "é", "\u0301", "日", "walrus ", "a.", "a/", "--", "->", "()"),
    *(" „a", " 'a", " “", "\u0301\u0316"),
    *("may ", "in 2024 ", "last week ", "between ", "2024-01-01 ", "1 day ago ", "today "),
    *"'\"`“”‘’()[]<>*+#%&$@:;,.-_/\\ \n\t",
)
EDGES = ("", "", "a", "a ", " a", "'", '"', ".", "!", "\n", "日")
GROWTH = 8
ALLOWED = 3
# Anything quicker is noise.
NOTICEABLE_SECONDS = 0.004

Shape = tuple[str, str, str]


def excerpt(text: str) -> None:
    wanted = dict.fromkeys(words.words_of(text[:20]), 1.0)
    excerpts.snippet(text, excerpts.find_marks(text, wanted, [(text[:3].strip() or "a", 1.0)]))


def near_misses(text: str) -> None:
    """Literals of a fixed length that keep matching all but their end."""
    for literal in (f"{text[:20]}z", text[1:4].strip() or "a"):
        literals.holds(text, literal)


WORKS: dict[str, Callable[[str], object]] = {
    "parse_query": query.parse_query,
    "find_period": lambda text: periods.find_period(text, date(2026, 3, 14)),
    "seconds_of": times.seconds_of,
    "looks_literal": literals.looks_literal,
    "paths_in": literals.paths_in,
    "holds": near_misses,
    "words_of": words.words_of,
    "passage_spans": passages.passage_spans,
    "snippet": excerpt,
}


def shapes(seed: int) -> Iterator[Shape]:
    for fragment in FRAGMENTS:
        yield from (("", fragment, ""), ("a", fragment, "!"), ("a", fragment, "a"))
    chance = random.Random(seed)
    while True:
        unit = "".join(chance.choices(FRAGMENTS, k=chance.randint(2, 3)))
        yield chance.choice(EDGES), unit, chance.choice(EDGES)


def seconds(work: Callable[[str], object], shape: Shape, length: int) -> float:
    opening, unit, ending = shape
    text = opening + unit * (length // len(unit)) + ending
    started = time.process_time()
    work(text)
    return time.process_time() - started


def grows_too_fast(work: Callable[[str], object], shape: Shape, length: int) -> bool:
    """Three times over, since a busy machine can slow any one run."""
    return all(
        seconds(work, shape, length * GROWTH) > ALLOWED * GROWTH * seconds(work, shape, length)
        for _ in range(3)
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=int, default=500)
    parser.add_argument("--characters", type=int, default=1_000, help="the smaller size")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=WORKS, default=[*WORKS])
    options = parser.parse_args()
    failures, length = 0, options.characters * GROWTH
    for name in options.only:
        slowest: tuple[float, Shape] = (0.0, ("", "", ""))
        for shape in itertools.islice(shapes(options.seed), options.inputs):
            large = seconds(WORKS[name], shape, length)
            slowest = max(slowest, (large, shape))
            if large > NOTICEABLE_SECONDS and grows_too_fast(
                WORKS[name], shape, options.characters
            ):
                failures += 1
                print(f"{name}: {shape} took {large:.3f} s, and grows faster than its length")
        print(f"{name}: slowest on {slowest[1]}, {slowest[0] / length * 1e6:.1f} µs a character")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
