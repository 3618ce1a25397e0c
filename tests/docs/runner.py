"""Runs a page's examples in order, as one bash script in an empty folder.

    ```sh               runs; a command that ends in `# exit N` must exit so, and any other with 0
    ```python           runs, with the variables that the shell has set
    ```toml             must load as a policy
    ```text output      each line must appear in what the example before it printed; `…` stands for any text
    ... file=NAME       is saved under that name instead of being run
    ... serves=PORT     stays running; the page goes on once that port answers
    ... skip            is left out

The page's ports 8470 (ledger), 9000 (shop) and 9092 (Kafka) are replaced by the test's own. Unless the page serves
them itself, it finds the demo's shop and a ledger with the demo's policy, `COUNTERFOIL_URL`, and the tokens `AGENT`
(support-agent), `LEAD` (lead) and `ADMIN`. That ledger is on Kafka if an example names port 9092.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from secrets import token_hex
from typing import NamedTuple

from counterfoil.demo.actor import Actor
from counterfoil.demo.shop import Shop
from counterfoil_events.policy import parse_policy
from tests.support.ledgers import ledger_for
from tests.support.programs import free_port, need

FENCE = re.compile(r"^```(\w+)(.*)\n((?s:.*?))^```$", re.MULTILINE)
NEXT = "=== next example ==="
PRELUDE = r"""
set -aeo pipefail
await() {
  for _ in {1..600}; do
    kill -0 $!
    case $(curl -so /dev/null -w '%{http_code}' "http://127.0.0.1:$1/readyz") in 000|503) sleep 0.05;; *) return;; esac
  done
  false
}
"""


class Block(NamedTuple):
    language: str
    options: dict[str, str]
    text: str


def blocks(markdown):
    found = (
        Block(language, dict(word.partition("=")[::2] for word in words.split()), text)
        for language, words, text in FENCE.findall(markdown)
    )
    return [block for block in found if "skip" not in block.options]


def run_page(markdown, folder, kafka):
    """`kafka` is called for the broker's address, if the page needs one."""
    examples = blocks(markdown)
    for block in examples:
        if block.language == "toml":
            parse_policy(block.text.encode())
    if not any(block.language in ("sh", "python") for block in examples):
        return
    for program in "bash", "curl":
        need(program, "the docs' examples use it")
    with ExitStack() as stack:
        env, swaps = _stage(stack, examples, folder, kafka)
        printed = _run(examples, folder, env, swaps)
    for block, before in zip(examples[1:], printed, strict=False):
        for line in block.text.splitlines() if "output" in block.options else ():
            pattern = ".*".join(map(re.escape, " ".join(_swapped(line, swaps).split()).split("…")))
            assert re.search(pattern, " ".join(before.split())), f"{line!r} was not printed:\n{before}"


def _stage(stack, examples, folder, kafka):
    served = {block.options.get("serves") for block in examples}
    broker = kafka() if any("127.0.0.1:9092" in block.text for block in examples) else None
    shop = stack.enter_context(Shop())
    shop.open_account()
    port, prefix = free_port(), f"docs-{token_hex(4)}"
    env = {name: value for name, value in os.environ.items() if not name.startswith(("COUNTERFOIL_", "PYTEST_"))}
    env |= {"HOME": str(folder), "XDG_DATA_HOME": str(folder), "COLUMNS": "100", "SHOP_KEY": shop.key}
    env |= {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}", "no_proxy": "127.0.0.1"}
    if "8470" not in served:
        ledger = stack.enter_context(ledger_for(shop, folder / ".ledger", broker))
        port, prefix, admin = ledger.port, ledger.prefix, Actor(ledger.http, "admin", ledger.admin_token)
        env |= {"COUNTERFOIL_URL": ledger.url, "ADMIN": admin.token}
        for variable, name, kind, role in (
            ("AGENT", "support-agent", "agent", "support"),
            ("LEAD", "lead", "person", "lead"),
        ):
            env[variable] = admin.post("/v1/actors", {"name": name, "kind": kind, "roles": [role]})["token"]
    swaps = {
        r"\b8470\b": str(port),
        r"\b9000\b": str(free_port() if "9000" in served else shop.server_port),
        r"127\.0\.0\.1:9092": broker or "",
        r"\bcounterfoil(?=\.(commands|outcomes|events)\b)": prefix,
    }
    return env | {"COUNTERFOIL_PORT": str(port), "COUNTERFOIL_PREFIX": prefix}, swaps


def _swapped(text, swaps):
    for pattern, ours in swaps.items():
        text = re.sub(pattern, ours, text)
    return text


def _shell(block):
    if name := block.options.get("file"):
        return f"printf %s {shlex.quote(block.text)} > {name}"
    code = {
        "sh": re.sub(r" +# exit (\d+).*", r" && exited=0 || exited=$?; test $exited = \1", block.text),
        "python": f"python -c {shlex.quote(block.text)}",
    }.get(block.language, "")
    return f"(\n{code}\n) &\nawait {block.options['serves']}" if "serves" in block.options else code


def _run(examples, folder, env, swaps):
    """What each example printed."""
    script = PRELUDE + _swapped("".join(f"{_shell(block)}\necho {NEXT}\n" for block in examples), swaps)
    # `init` writes the shop's port too.
    script = script.replace(
        "counterfoil init\n", f"counterfoil init\nsed -i.bak s/9000/{_swapped('9000', swaps)}/ *.toml\n"
    )
    with (folder / ".printed").open("a") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        shell = subprocess.Popen(["bash", "-c", script], cwd=folder, env=env, start_new_session=True, **streams)
    try:
        shell.wait(100)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    printed = (folder / ".printed").read_text().split(NEXT)
    assert len(printed) > len(examples), f"this example failed:\n{examples[len(printed) - 1].text}\n{printed[-1]}"
    return printed
