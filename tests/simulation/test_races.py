import pytest

from tests.simulation.races import RACES
from tests.simulation.world import World


@pytest.mark.parametrize("race", RACES)
def test_a_race(race):
    for seed in range(4):
        World(seed).run(race)
