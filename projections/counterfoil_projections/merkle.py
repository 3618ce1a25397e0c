"""RFC 6962 Merkle trees: roots, and the proofs that a leaf is in a tree and that one tree extends another."""

from collections.abc import Callable, Sequence
from hashlib import sha256

EMPTY = sha256().digest()
Span = Callable[[int, int], bytes]
"""The root over the leaves from one index up to another."""


def leaf(value: bytes) -> bytes:
    return sha256(b"\0" + value).digest()


def node(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


def split(start: int, end: int) -> int:
    """Where the right subtree begins: the left is the largest power of two that leaves something over."""
    return start + (1 << (end - start - 1).bit_length() - 1)


def root(hashes: Sequence[bytes]) -> bytes:
    while len(hashes) > 1:
        hashes = [*map(node, hashes[::2], hashes[1::2]), *hashes[len(hashes) & ~1 :]]
    return hashes[0] if hashes else EMPTY


class Growing:
    """A tree that takes its leaves one by one, and keeps only the roots of its full subtrees."""

    def __init__(self) -> None:
        self.size = 0
        self._peaks: list[bytes] = []

    def add(self, hashed: bytes) -> None:
        carry, self.size = self.size, self.size + 1
        while carry & 1:
            hashed, carry = node(self._peaks.pop(), hashed), carry >> 1
        self._peaks.append(hashed)

    def root(self) -> bytes:
        *rest, hashed = self._peaks or [EMPTY]
        for peak in reversed(rest):
            hashed = node(peak, hashed)
        return hashed


def _path(index: int, size: int, *, to_leaf: bool) -> tuple[int, list[tuple[int, int]]]:
    """Descends to the leaf, or to the largest subtree that ends in it. Gives its start, and its siblings upwards."""
    start, end, siblings = 0, size, []
    while end > index + 1 or (to_leaf and start < index):
        middle = split(start, end)
        siblings.append((middle, end) if index < middle else (start, middle))
        start, end = (start, middle) if index < middle else (middle, end)
    return start, siblings[::-1]


def inclusion(span: Span, index: int, size: int) -> list[bytes]:
    return [span(*sibling) for sibling in _path(index, size, to_leaf=True)[1]]


def consistency(span: Span, old: int, size: int) -> list[bytes]:
    start, siblings = _path(old - 1, size, to_leaf=False)
    return [span(*each) for each in ([(start, old)] if start else []) + siblings]


def includes(top: bytes, size: int, index: int, hashed: bytes, proof: Sequence[bytes]) -> bool:
    if not 0 <= index < size or any(len(each) != len(EMPTY) for each in (hashed, *proof)):
        return False
    _, siblings = _path(index, size, to_leaf=True)
    for (start, _), sibling in zip(siblings, proof, strict=False):
        hashed = node(hashed, sibling) if start > index else node(sibling, hashed)
    return len(proof) == len(siblings) and hashed == top


def extends(top: bytes, size: int, old_top: bytes, old: int, proof: Sequence[bytes]) -> bool:
    """The old tree has a leaf at least: about an empty one there is nothing to prove."""
    if not 0 < old <= size or any(len(each) != len(EMPTY) for each in proof):
        return False
    start, siblings = _path(old - 1, size, to_leaf=False)
    hashes = list(proof) if start else [old_top, *proof]
    if len(hashes) != len(siblings) + 1:
        return False
    then = now = hashes[0]
    for (begins, _), sibling in zip(siblings, hashes[1:], strict=True):
        then, now = (then, node(now, sibling)) if begins >= old else (node(sibling, then), node(sibling, now))
    return (then, now) == (old_top, top)
