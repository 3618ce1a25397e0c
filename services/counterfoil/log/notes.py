"""Signed notes and checkpoints, in the C2SP formats `signed-note` and `tlog-checkpoint`."""

import re
from base64 import b64decode, b64encode
from hashlib import sha256
from typing import NamedTuple, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

ED25519 = b"\1"
NOTE = re.compile(r"((?:.+\n)+)\n((?:— \S+ \S+\n)+)")


class Unproven(Exception):
    """The message says why."""


def base64(data: bytes) -> str:
    return b64encode(data).decode()


def unbase64(text: str) -> bytes:
    try:
        if base64(data := b64decode(text)) == text:
            return data
    except ValueError:
        pass
    raise Unproven(f"{text[:60]!r} is not base64")


class Checkpoint(NamedTuple):
    ledger: str
    """The name of its key."""
    partition: int
    size: int
    root: bytes

    @property
    def text(self) -> str:
        return f"{self.ledger}/{self.partition}\n{self.size}\n{base64(self.root)}\n"


class Verifier:
    """A public key and its name. As text, it is what `checkpoint.pub` holds."""

    def __init__(self, name: str, public: bytes) -> None:
        self.name, self._key = name, Ed25519PublicKey.from_public_bytes(public)
        self.id = sha256(name.encode() + b"\n" + ED25519 + public).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{base64(ED25519 + self._key.public_bytes_raw())}"

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = re.fullmatch(r"([^+\s]+)\+[0-9a-f]{8}\+([A-Za-z0-9+/]{44})", text.strip())
        if parts and str(key := cls(parts[1], unbase64(parts[2])[1:])) == parts[0]:
            return key
        raise Unproven("the key file does not hold a key; give a copy of the data folder's checkpoint.pub")

    def open(self, note: str, what: str) -> str:
        """The text that this key signed. Others' signatures, such as a witness's, are passed over."""
        if not (parts := NOTE.fullmatch(note)):
            raise Unproven(f"{what} is not a signed note")
        signatures = [(name, unbase64(mark)) for name, mark in re.findall(r"— (\S+) (\S+)", parts[2])]
        ours = [mark[4:] for name, mark in signatures if (name, mark[:4]) == (self.name, self.id)]
        if not ours:
            name, mark = signatures[0]
            raise Unproven(
                f"{what} was signed with another key: {name}+{mark[:4].hex()}, not {self.name}+{self.id.hex()}"
            )
        try:
            for mark in ours:
                self._key.verify(mark, parts[1].encode())
        except (InvalidSignature, UnicodeEncodeError):
            raise Unproven(f"{what} was changed after it was signed") from None
        return parts[1]

    def checkpoint(self, note: str) -> Checkpoint:
        parts = re.fullmatch(rf"{re.escape(self.name)}/(\d+)\n(\d+)\n(\S+)\n", self.open(note, "a checkpoint"))
        if not parts:
            raise Unproven("another kind of note stands in the place of a checkpoint")
        return Checkpoint(self.name, int(parts[1]), int(parts[2]), unbase64(parts[3]))

    def checkpoints(self, notes: list[str]) -> list[Checkpoint]:
        """One for each partition, in order."""
        found = [self.checkpoint(note) for note in notes]
        if not found or [each.partition for each in found] != list(range(len(found))):
            raise Unproven("the checkpoints are not one for each partition, in order")
        return found


class Signer:
    def __init__(self, ledger: str, key: Ed25519PrivateKey) -> None:
        self._key, self.verifier = key, Verifier(f"counterfoil/{ledger}", key.public_key().public_bytes_raw())

    def sign(self, text: str) -> str:
        return f"{text}\n— {self.verifier.name} {base64(self.verifier.id + self._key.sign(text.encode()))}\n"


def notes_in(text: str) -> list[str]:
    """A file of checkpoints is their notes, with an empty line between each two."""
    blocks = text.strip().split("\n\n")
    if len(blocks) % 2:
        raise Unproven("the old file does not hold checkpoints as `counterfoil checkpoint` prints them")
    return [f"{body}\n\n{signatures}\n" for body, signatures in zip(blocks[::2], blocks[1::2], strict=True)]
