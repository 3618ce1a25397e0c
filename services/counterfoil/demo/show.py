"""Sets the stage in a temporary folder, plays every story, and tells each as it ends."""

import json
import re
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from rich.console import Console
from rich.table import Table
from rich.text import Text

from counterfoil.demo.actor import Refused
from counterfoil.demo.process import LedgerProcess, unused_port
from counterfoil.demo.recovery import RECOVERY
from counterfoil.demo.scene import Scene
from counterfoil.demo.shop import Shop
from counterfoil.demo.stopping import STOPPING
from counterfoil.demo.story import Story, Told
from counterfoil.local_kafka import Broker
from counterfoil_events.values import Json

CHAPTERS = {"When something goes wrong, does the effect happen twice?": RECOVERY, "Did that call stop?": STOPPING}
OPENING = """
A support agent works on a small shop, through a ledger whose log is {log}.
The shop is not idempotent: whatever reaches it twice happens twice.
Each line gives what the ledger said, and what the shop itself received."""
INVITATION = """
The ledger is still running at {url}. Each of these links opens its console, once:

  as the lead, who approves  {links[lead]}
  as the admin               {links[admin]}

Or, in another terminal:

  export COUNTERFOIL_URL={url}
  AGENT={agent}
  LEAD={lead}
  ADMIN={admin}

  echo '{proposal}' | COUNTERFOIL_TOKEN=$AGENT counterfoil propose -
  COUNTERFOIL_TOKEN=$LEAD counterfoil approve by-hand
  COUNTERFOIL_TOKEN=$LEAD counterfoil undo by-hand
  COUNTERFOIL_TOKEN=$ADMIN counterfoil evidence by-hand
  COUNTERFOIL_TOKEN=$ADMIN counterfoil list
  curl {shop}/effects

Ctrl-C stops it, and deletes {folder}."""


def show(kafka: str | None, *, keep: bool, as_json: bool) -> bool:
    """Whether every story went as it should."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up as after Ctrl-C
    console, began = Console(quiet=as_json, highlight=False, markup=False), time.monotonic()
    with _stage(kafka) as (ledger, shop):
        log = f"on Kafka at {ledger.kafka}, in {ledger.prefix}.*" if kafka else "an embedded file"
        console.print(OPENING.format(log=log))
        rows = []
        for chapter, stories in CHAPTERS.items():
            console.print(f"\n{chapter}\n", style="bold")
            for story in stories:
                told = _play(story, ledger, shop)
                console.print(_lines(story, told))
                result = {"ok": told == story.expected, **told._asdict(), "expected": story.expected._asdict()}
                rows.append({"row": story.row, "title": story.title} | result)
        wrong, seconds = [str(row["row"]) for row in rows if not row["ok"]], round(time.monotonic() - began, 1)
        verdict = f"Wrong: {', '.join(wrong)}." if wrong else f"All {len(rows)} went as they should, in {seconds} s."
        console.print(f"\n{verdict}", style="bold red" if wrong else "bold green")
        kept = _invite(Scene(ledger, shop), console) if keep else {}
        if as_json:
            print(json.dumps({"ok": not wrong, "seconds": seconds, "rows": rows} | kept), flush=True)
        if keep:
            with suppress(KeyboardInterrupt):
                ledger.child.wait()
    return not wrong


@contextmanager
def _stage(kafka: str | None) -> Iterator[tuple[LedgerProcess, Shop]]:
    """A local broker is the demo's own child, so that it outlives the ledger that one story kills."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="counterfoil-demo-", ignore_cleanup_errors=True)))
        if local := re.fullmatch(r"local(?::(\d{1,5}))?", kafka or ""):
            kafka = stack.enter_context(Broker(folder / "kafka", int(local[1] or unused_port()))).address
        shop = stack.enter_context(Shop())
        yield stack.enter_context(LedgerProcess(folder, shop.policy(), kafka=kafka, env={"SHOP_KEY": shop.key})), shop


def _play(story: Story, ledger: LedgerProcess, shop: Shop) -> Told:
    try:
        return story.play(Scene(ledger, shop))
    except (Refused, TimeoutError, httpx.HTTPError) as error:
        return Told(f"the story broke off: {error}", "not looked at")


def _lines(story: Story, told: Told) -> Table:
    lines = Table.grid(padding=(0, 1))
    sides = Table.grid(padding=(0, 2))
    for side, seen, expected in zip(Told._fields, told, story.expected, strict=True):
        words = Text(seen, "cyan") if seen == expected else Text(f"{seen}\nexpected: {expected}", "red")
        sides.add_row(Text(side, "dim"), words)
    mark = Text("ok", "green") if told == story.expected else Text("NO", "bold red")
    lines.add_row(mark, Text(story.row, "bold"), story.title)
    lines.add_row("", "", sides)
    return lines


def _invite(scene: Scene, console: Console) -> Json:
    tokens = {"agent": scene.agent.token, "lead": scene.lead.token, "admin": scene.admin.token}
    places = {"url": scene.ledger.url, "shop": scene.shop.url, "folder": str(scene.ledger.data.parent)}
    proposal = json.dumps(scene.credit("by-hand", 80))
    people = {"lead": scene.lead, "admin": scene.admin}
    links = {name: scene.ledger.url + person.post("/v1/console-links")["path"] for name, person in people.items()}
    scene.agent.propose(scene.update("in-the-console", preconditions=[{"record": scene.account}]))
    console.print(INVITATION.format(proposal=proposal, links=links, **tokens, **places), soft_wrap=True)
    return places | {"tokens": tokens, "links": links}
