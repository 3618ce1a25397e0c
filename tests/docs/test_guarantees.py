import re
from pathlib import Path

from tests.support.invariants import INVARIANTS

TESTS = Path(__file__).parents[1]


def test_the_guarantees_name_every_invariant_and_only_tests_that_exist():
    named = set(re.findall(r"`(\w+)`", (TESTS.parent / "docs" / "guarantees.md").read_text()))
    tests = {name for file in TESTS.rglob("test_*.py") for name in re.findall(r"def (test_\w+)", file.read_text())}
    assert {invariant.__name__ for invariant in INVARIANTS} <= named
    assert {name for name in named if name.startswith("test_")} <= tests
