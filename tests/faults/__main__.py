"""Runs real processes on loopback through faults, and judges what happened."""

import argparse
import logging
import shutil
import tempfile
import time
from collections import Counter
from pathlib import Path

import uvloop

from counterfoil_events.action_events import ActionUnknown
from tests.faults.deployments import OnKafka
from tests.faults.faults import ON_KAFKA
from tests.faults.run import Run
from tests.support.invariants import require

TAKEOVER_SECONDS = 10

CALLERS = 200


async def main(options, folder):
    began = time.monotonic()
    async with Run(OnKafka(folder), options.seed) as run:
        kinds = [fault for fault in ON_KAFKA if not options.only or fault.__name__ in options.only]
        faults = [fault for _ in range(options.faults) for fault in run.random.sample(kinds, len(kinds))]
        async with run.load(CALLERS):
            for number, fault in enumerate(faults[: options.faults]):
                await run.until_begun(options.actions * number // options.faults)
                if number == options.faults // 2:
                    await run.callers.revoke()
                print(f"{time.strftime('%X')} {run.callers.begun:7,} actions  {fault.__name__}", end="", flush=True)
                print(f": work went on {await run.suffer(fault):.1f} s after it was mended", flush=True)
            await run.until_begun(options.actions)
        try:
            await run.judge()
        finally:
            report(run)
    require(max(run.takeovers, default=0) < TAKEOVER_SECONDS, "work resumed too long after a ledger's death")
    print(f"No invariant was broken, in {time.monotonic() - began:.0f} s.")


def report(run):
    history = run.history
    unknown = {event.originator_id for event in history.events(ActionUnknown)}
    outcomes = Counter(str(action.outcome or "unclaimed") for action in history.actions.values())
    print(f"actions   {len(history.actions):,}: {listed(outcomes)}")
    print(f"target    {len(history.calls):,} calls, {len(history.effects):,} effects, {len(history.stops):,} stops")
    print(f"answers   {len(history.answers):,}; errors: {listed(run.callers.codes)}")
    print(f"faults    {run.faults.total()}: {listed(run.faults)}")
    print(
        f"unknowns  {len(unknown):,} at some time; {outcomes['unknown']:,} left, which only a tool without status may"
    )
    print(f"takeover  {max(run.takeovers, default=0):.1f} s at most, over {len(run.takeovers)} deaths of a ledger")


def listed(counts):
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())


parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
parser.add_argument("--actions", type=int, default=10_000, help="at least this many")
parser.add_argument("--faults", type=int, default=len(ON_KAFKA))
parser.add_argument("--seed", type=int, default=0, help="fixes the faults and their victims, but not their timing")
parser.add_argument("--only", nargs="+", choices=[fault.__name__ for fault in ON_KAFKA], metavar="FAULT")
options = parser.parse_args()
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
folder = Path(tempfile.mkdtemp(prefix="counterfoil-faults-"))
print(f"The services' output is in {folder}, which is kept if the run fails.", flush=True)
uvloop.run(main(options, folder))
shutil.rmtree(folder)
