import pytest

from tests.simulation.world import World


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_every_invariant_holds(first):
    for seed in range(first, first + 50):
        print(f"python -m tests.simulation 1 {seed}")
        World(seed).run()


def test_a_seed_reproduces_its_run():
    def events(seed):
        return World(seed).run().history.log

    assert events(1) == events(1) != events(2)
