"""Random work by two people loses and leaks nothing. benchmarks/loss_and_leaks.py runs longer."""

import pytest
from support.two_people import TwoPeople


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_lost_and_nothing_leaks(tmp_path, seed):
    with TwoPeople(tmp_path, seed) as people:
        people.run(35)
