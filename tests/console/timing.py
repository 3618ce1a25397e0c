"""python -m tests.console.timing FOLDER: does a page take over twice as long with 100,000 actions as with 1,000?

Each ledger is filled with settled actions, which takes some minutes and is kept in FOLDER for the next run.
The newest actions are the ones that the pages look for. Both ledgers run at once, and are asked in turn.
"""

import sys
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import httpx
import uvloop

from counterfoil.demo.actor import Actor
from counterfoil.demo.process import LedgerProcess, until
from tests.benchmarks.growth import POLICY, grow

SIZES, ROUNDS = (1_000, 100_000), 31
MORE = """
[roles.desk]
tools = ["note", "mail"]
approves = ["mail"]

[tools.note]
class = "irreversible"

[tools.mail]
class = "irreversible"
"""


class Filled(LedgerProcess):
    @property
    def arguments(self):
        return [*super().arguments, "--keep-policy"]


def prepare(ledger):
    """Returns each page's name, a client that is signed in, and its path."""
    admin, mark = Actor(ledger.http, "admin", ledger.admin_token), str(time.time_ns())
    admin.post("/v1/policy", {"toml": POLICY + MORE})

    def add(name, kind, *roles):
        issued = admin.post("/v1/actors", {"name": name + mark, "kind": kind, "roles": roles})
        return Actor(ledger.http, issued["name"], issued["token"])

    def signed_in(actor):
        http = httpx.Client(base_url=ledger.url, headers={"origin": ledger.url}, trust_env=False)
        http.post("/console/sign-in", json={"token": actor.token}).raise_for_status()
        return http

    agent, lead, former = add("agent", "agent", "desk"), add("lead", "person", "desk"), add("former", "agent", "desk")
    mail = [agent.propose({"key": f"{mark}-{n}", "tool": "mail", "run": mark, "payload": {"n": n}}) for n in range(6)]
    agent.post(f"/v1/actions/{lead.approve(mail[0], wait=0).id}/claim", {"holder": mark, "attempt": 1})
    admin.post("/v1/revocations", {"actor": former.name, "role": "desk"})
    until(lambda: not admin.get("/v1/actions", limit=1)["behind"] and ledger.http.get("/readyz").is_success)
    until(lambda: "Behind" not in signed_in(admin).get(f"/console/actions/{mail[0].id}").text)
    admin, lead = signed_in(admin), signed_in(lead)
    return {
        "inbox": (lead, "inbox"),
        "queue": (admin, "queue"),
        "action": (admin, f"actions/{mail[0].id}"),
        "run": (admin, f"run?name={mark}"),
        "actors": (admin, "actors"),
        "revocation": (admin, f"revocation?actor={former.name}"),
        "search": (admin, "search"),
        "search by key": (admin, f"search?key={mark}-1"),
        "search by principal": (admin, f"search?principal={agent.name}"),
        "search by run": (admin, f"search?run={mark}"),
        "search by tool": (admin, "search?tool=mail"),
        "search, as one who sees few": (lead, "search"),
    }


def seconds(http, path):
    return http.get(f"/console/{path}").raise_for_status().elapsed.total_seconds()


def main(folder):
    if missing := [size for size in SIZES if not (folder / str(size)).exists()]:
        uvloop.run(grow(folder, missing))
    with ExitStack() as stack:
        small, large = (prepare(stack.enter_context(Filled(folder / str(n), POLICY))) for n in SIZES)
        ratios = []
        for name in small:
            rounds = [(seconds(*small[name]), seconds(*large[name])) for _ in range(ROUNDS)]
            few, many = map(median, zip(*rounds, strict=True))
            ratios.append(many / few)
            print(f"{name:28} {few * 1000:6.1f} ms {many * 1000:6.1f} ms {many / few:5.2f} times")
    return max(ratios) > 2


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
