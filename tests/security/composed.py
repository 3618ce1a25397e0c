"""The compose file, as Compose reads it once `make-secrets` has run."""

import re
import shutil
import subprocess
from pathlib import Path

import yaml

SOURCE = Path(__file__).parents[2] / "compose"


def make_secrets(folder):
    for name in "compose.yaml", "make-secrets", "layers.sql":
        shutil.copy(SOURCE / name, folder)
    subprocess.run([folder / "make-secrets"], check=True, capture_output=True)
    return dict(line.split("=") for line in (folder / ".env").read_text().split())


def services_with(secrets):
    text = re.sub(r"\$\{(\w+)[^}]*\}", lambda found: secrets[found[1]], (SOURCE / "compose.yaml").read_text())
    services = yaml.safe_load(text)["services"]
    for service in services.values():
        service["environment"] = {name: str(value) for name, value in service["environment"].items()}
    return services
