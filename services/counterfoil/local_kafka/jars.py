"""Kafka's jars: fetched once, and checked against their pinned sums every time they are used."""

import hashlib
import tempfile
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from platformdirs import user_cache_path
from rich.console import Console
from rich.progress import track

from counterfoil.errors import SetupError


@dataclass(frozen=True)
class Jar:
    coordinates: str
    sha256: str

    @property
    def name(self) -> str:
        _group, artifact, version = self.coordinates.split(":")
        return f"{artifact}-{version}.jar"

    def matches(self, path: Path) -> bool:
        return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == self.sha256


def class_path() -> list[Path]:
    pins = files(__package__).joinpath("jars.txt").read_text(encoding="utf-8").splitlines()
    jars = [Jar(*pin.split()) for pin in pins if not pin.startswith("#")]
    return fetch(jars, user_cache_path("counterfoil") / "kafka")


def fetch(jars: list[Jar], cache: Path) -> list[Path]:
    """A jar gets its name in the cache by one rename, after its check, so rival fetchers need no lock."""
    if missing := [jar for jar in jars if not jar.matches(cache / jar.name)]:
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            for jar in track(missing, "Fetching Apache Kafka, once", console=Console(stderr=True)):
                _download(jar, Path(scratch)).replace(cache / jar.name)
    return [cache / jar.name for jar in jars]


def _download(jar: Jar, scratch: Path) -> Path:
    try:
        from jgo.maven import MavenContext
    except ImportError:
        raise SetupError("A local Kafka needs an extra. Install it: pip install 'counterfoil[local-kafka]'") from None
    try:
        path = MavenContext(repo_cache=scratch, timeout=30).create_dependency(jar.coordinates).artifact.resolve()
    except (OSError, RuntimeError) as error:
        raise SetupError(f"Could not fetch {jar.name}. Check the network and try again. ({error})") from error
    if not jar.matches(path):
        raise SetupError(f"The download of {jar.name} lacks its pinned SHA-256 and was discarded. Try again.")
    return path
