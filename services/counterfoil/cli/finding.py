"""Which ledger a command speaks to, and with whose token."""

import os
import tomllib
from pathlib import Path

from counterfoil.errors import SetupError
from counterfoil.folder import default_folder

POLICY_FILE = Path("counterfoil.toml")


def find_ledger(data: Path | None) -> tuple[str, str]:
    """A folder's admin token goes only to that folder's URL, and never stands in for a token that is set but empty."""
    url, token = os.environ.get("COUNTERFOIL_URL"), os.environ.get("COUNTERFOIL_TOKEN")
    if url is None or data:
        folder = data or usual_folder()
        local = _read(folder / "url", f"No ledger is running in {folder}. Start it with `counterfoil up`.")
        if url is not None and url.rstrip("/") != local:
            raise SetupError(f"--data names the ledger at {local}, and COUNTERFOIL_URL another. Give one of them.")
        url = local
        if token is None:
            token = _read(folder / "admin.token", f"There is no admin.token in {folder}. Set COUNTERFOIL_TOKEN.")
    if token is None:
        raise SetupError("COUNTERFOIL_URL is set, and COUNTERFOIL_TOKEN is not. Set it to a token of that ledger.")
    token = token.strip()
    if not (token and token.isascii() and token.isprintable()):
        raise SetupError(
            "The token is empty or garbled. Set COUNTERFOIL_TOKEN to what `counterfoil actor add` printed."
        )
    return url.strip(), token


def ledgers_folder(data: Path | None, kafka: str | None) -> Path:
    """On Kafka the folder may be new, because the log is elsewhere."""
    path = data or usual_folder()
    if not kafka and not path.is_dir():
        raise SetupError(f"There is no data folder {path}. Check --data.")
    return path


def usual_folder() -> Path:
    if data := os.environ.get("COUNTERFOIL_DATA"):
        return Path(data)
    missing = (
        f"There is no {POLICY_FILE} here to name a ledger. "
        "Give --data, set COUNTERFOIL_URL and COUNTERFOIL_TOKEN, or start with `counterfoil init`."
    )
    try:
        return default_folder(str(tomllib.loads(_read(POLICY_FILE, missing)).get("name", "default")))
    except ValueError as error:
        raise SetupError(f"{POLICY_FILE} is not TOML in UTF-8: {error}. Correct it, or give --data.") from None


def _read(file: Path, missing: str) -> str:
    try:
        return file.read_text("utf-8-sig").strip()
    except FileNotFoundError:
        raise SetupError(missing) from None
