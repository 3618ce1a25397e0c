"""The private data folder. It remembers its log, so that a ledger never starts afresh by mistake."""

import fcntl
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_data_path

from counterfoil.errors import SetupError

MIN_SECRET_LENGTH = 32
VERSION = 1  # of which files there are, and what the small ones hold


def default_folder(name: str) -> Path:
    return user_data_path("counterfoil") / name


class Folder:
    def __init__(self, path: Path, database: str | None = None) -> None:
        self.path = path.resolve()
        self.database = database
        """The URL of a PostgreSQL that holds the projectors' tables in its stead. It may have a password in it."""
        try:
            self._memory()
            for folder in (self.path, self.path / "cache", self.path / "layers"):
                folder.mkdir(parents=True, exist_ok=True)
            self.path.chmod(0o700)
        except OSError as error:
            raise SetupError(
                f"{path} cannot be the data folder: {error.strerror}. Choose another with --data."
            ) from None

    @contextmanager
    def locked(self) -> Iterator[None]:
        with (self.path / "lock").open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise SetupError(f"{self.path} is in use by a ledger. Stop it, or choose another --data.") from None
            yield

    def read(self, name: str) -> str | None:
        file = self.path / name
        return file.read_text("utf-8-sig").strip() if file.exists() else None

    def write(self, name: str, text: str) -> None:
        """Whole or not at all, and on the disk when this returns."""
        draft = self.path / f".{name}.{os.getpid()}"
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            print(text, file=file, flush=True)
            os.fsync(file.fileno())
        draft.replace(self.path / name)
        folder = os.open(self.path, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)

    def secret(self, *, create: bool) -> str:
        secret = os.environ.get("COUNTERFOIL_SECRET", "").strip() or self.read("secret")
        if not secret and create:
            self.write("secret", secret := secrets.token_hex(32))
        if not secret:
            raise SetupError(f"This log has a ledger, but {self.path} lacks its secret. Set COUNTERFOIL_SECRET to it.")
        if len(secret) < MIN_SECRET_LENGTH:
            raise SetupError(f"The secret is too short to be safe. Give one of {MIN_SECRET_LENGTH} characters or more.")
        return secret

    def _memory(self) -> dict[str, str]:
        try:
            memory = dict(json.loads(self.read("ledger.json") or "{}"))
            version = int(memory.get("version", 1))
        except (ValueError, TypeError):
            raise SetupError(f"{self.path}/ledger.json is damaged. Restore it from a backup.") from None
        if version > VERSION:
            raise SetupError(
                f"{self.path} has format {version}, and this version reads {VERSION}. Upgrade Counterfoil."
            )
        return memory

    @property
    def ledger(self) -> str | None:
        return self._memory().get("ledger")

    def must_use(self, log: str) -> None:
        """`log` is "embedded", or the name of a Kafka topic."""
        known = self._memory().get("log") or ("embedded" if (self.path / "log.db").exists() else log)
        if known != log:
            kafka = "--kafka local" if (self.path / "kafka").is_dir() else "--kafka"
            fix = "without --kafka" if known == "embedded" else f"with {kafka} and --prefix {known.rpartition('.')[0]}"
            raise SetupError(f"{self.path} belongs to another log ({known}). Start it {fix}, or choose another --data.")

    def remember(self, ledger: str, log: str) -> None:
        self.write("ledger.json", json.dumps({"version": VERSION, "ledger": ledger, "log": log}))

    def cache(self, partition: int) -> Path:
        return self.path / "cache" / f"{partition}.db"

    def tables(self, projector: str) -> Path:
        return self.path / "layers" / f"{projector}.db"
