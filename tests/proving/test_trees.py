"""The trees and their proofs, against RFC 6962's recursive definition."""

from functools import cache
from hashlib import sha256
from random import Random

import pytest

from counterfoil_events.event import HEAD
from counterfoil_projections import merkle, notary
from counterfoil_projections.notary import NotaryTables, Tree
from counterfoil_projections.tables import Overtaken, Position


def action(number):
    return f"act_{number % 7:08x}{0:024x}"


def record(number):
    return HEAD + f'action.proposed","id":"{number}","subject":"{action(number)}"}}'.encode()


@cache
def defined(start, end):
    if end - start < 2:
        return sha256(b"\0" + record(start) if end > start else b"").digest()
    left = max(2**power for power in range(20) if 2**power < end - start)
    return sha256(b"\1" + defined(start, start + left) + defined(start + left, end)).digest()


def spoilt(proof):
    yield [*proof, merkle.EMPTY]
    for at in range(len(proof)):
        yield proof[:at] + proof[at + 1 :]
        yield [*proof[:at], merkle.EMPTY, *proof[at + 1 :]]


def test_every_proof_of_a_small_tree_holds_and_no_spoilt_one_does():
    for size in range(1, 34):
        top = defined(0, size)
        for index in range(size):
            hashed, proof = defined(index, index + 1), merkle.inclusion(defined, index, size)
            assert [at for at in range(-1, size + 1) if merkle.includes(top, size, at, hashed, proof)] == [index]
            assert not any(merkle.includes(top, size, index, hashed, each) for each in spoilt(proof))
            old, proof = index + 1, merkle.consistency(defined, index + 1, size)
            assert merkle.extends(top, size, defined(0, old), old, proof)
            assert not merkle.extends(top, size, merkle.EMPTY, old, proof)
            assert not any(merkle.extends(top, size, defined(0, old), old, each) for each in spoilt(proof))


@pytest.mark.parametrize("height", [2, notary.HEIGHT])
def test_the_tiles_hold_the_same_tree_however_the_batches_fall(height, monkeypatch):
    monkeypatch.setattr(notary, "HEIGHT", height)
    monkeypatch.setattr(notary, "WIDTH", 1 << height)
    random, tables, growing = Random(height), NotaryTables(":memory:"), merkle.Growing()
    for count in [256, 0, 256, *(random.choice([1, 3, 4, 64, 300]) for _ in range(30))]:
        numbers = range(growing.size, growing.size + count)
        tables.grow("ledger", {1: [(2 * number, record(number)) for number in numbers]}, {}, {})
        for number in numbers:
            growing.add(merkle.leaf(record(number)))
        tree, size, index = Tree(tables, 1), growing.size, random.randrange(growing.size)
        assert tree.span(0, tree.size) == growing.root() == defined(0, size)
        assert merkle.inclusion(tree.span, index, size) == merkle.inclusion(defined, index, size)
        assert merkle.consistency(tree.span, index + 1, size) == merkle.consistency(defined, index + 1, size)
        assert tree.offset(index) == 2 * index
    assert tree.tagged(action(3)) == list(range(3, size, 7))
    assert Tree(tables, 2).span(0, Tree(tables, 2).size) == defined(0, 0)
    tables.close()


def test_a_second_notary_cannot_add_the_same_leaves():
    tables, batch = NotaryTables(":memory:"), ("ledger", {1: [(0, record(0))]}, {}, {1: Position(1, "seal", 1)})
    tables.grow(*batch)
    with pytest.raises(Overtaken):
        tables.grow(*batch)
    assert Tree(tables, 1).size == 1
    tables.close()
