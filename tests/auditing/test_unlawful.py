"""A ledger that breaks its own rules can sign what it likes. Each history here ends in such a batch."""

import asyncio
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from counterfoil.auditing.replay import Replay
from counterfoil.auditing.source import reading
from counterfoil.demo.operation import Reply
from counterfoil.demo.scene import Scene
from counterfoil.keys import Keys
from counterfoil.log import seals
from counterfoil.log.embedded import EmbeddedLog
from counterfoil_events import action_events as ev
from counterfoil_events.commands import Question
from counterfoil_events.event import decode, encode
from counterfoil_events.identity import partition_of
from counterfoil_events.ledger_events import RoleGranted
from tests.support.ledgers import counterfoil, ledger_for, with_trial_role
from tests.support.topics import log_values

pytestmark = pytest.mark.xdist_group("auditing")


@pytest.fixture(scope="module")
def past(shop, tmp_path_factory):
    """A lawful log, with an action in each state that a forger would start from."""
    with ledger_for(shop, tmp_path_factory.mktemp("past")) as ledger:
        scene, other = with_trial_role(Scene(ledger, shop)), Scene(ledger, shop)
        scene.operation("unknown", cut="after")
        other.operation("released", fail=Reply(429))
        actions = {
            "settled": scene.agent.propose(scene.credit("settled", 1)),
            "unknown": scene.agent.propose(scene.credit("unknown", 2, tool="hasty_credit", run="run")),
            "behind": scene.agent.propose(scene.credit("behind", 3, run="run"), wait=0),
            "pending": scene.agent.propose(scene.email("pending")),
            "released": other.agent.propose(other.credit("released")),
        }
        scene.admin.post("/v1/revocations", {"actor": other.agent.name, "role": "support"})
        checkpoints = scene.admin.get("/v1/checkpoints")["checkpoints"]
    events = [decode(value) for value in log_values(ledger)]
    return SimpleNamespace(ledger=ledger, scene=scene, events=events, checkpoints=checkpoints, **actions)


def like(past, action, kind, **changes):
    """The action's own event of this kind, or else the settled one's, with changes."""
    kin = [event for event in past.events if type(event) is kind]
    model = next(
        (e for e in kin if e.originator_id == action.id), next(e for e in kin if e.originator_id == past.settled.id)
    )
    return kind, {
        k: v for k, v in vars(model).items() if k not in ("originator_id", "originator_version", "timestamp", "command")
    } | changes


def claim(past, action, **changes):
    return like(past, action, ev.ActionClaimed, deadline=NOW + timedelta(seconds=30), **changes)


def approval(past, **changes):
    fields = {
        "approver": past.scene.lead.name,
        "role": "lead",
        "digest": past.pending.digest,
        "action_class": "irreversible",
    }
    return like(past, past.pending, ev.ActionApproved, expires_at=NOW + timedelta(hours=1), **fields | changes)


def again(past, action):
    approved = like(past, action, ev.ActionApproved, attempt=2, expires_at=NOW + timedelta(hours=1))
    return [like(past, action, ev.ActionProposed, attempt=2, order=None), approved, claim(past, action, attempt=2)]


NOW = datetime.now(UTC) + timedelta(minutes=4)
RELEASE = ev.ActionReleased, {"attempt": 1, "source": "query", "reason": "no"}
NO = {"attempt": 1, "answer": "not_executed", "reason": "no"}
ASKED = Question(began=NOW, claims=1, final=True, policy_revision=2)
CANCEL = ev.CancelRequested, {"attempt": 1, "by": "admin", "abortable": "yes"}
CLOSE = {"attempt": 1, "by": "admin", "note": "long enough", "reason": "no_status_query"}

# The action, the forged events, the first that is unlawful, and words of the reason.
HISTORIES = {
    "a claim with no approval": ("pending", lambda p: [claim(p, p.pending)], 0, "that is pending"),
    "a claim after a revocation": ("released", lambda p: again(p, p.released), 1, "grant_revoked"),
    "an approval under another digest": ("pending", lambda p: [approval(p, digest="0" * 64)], 0, "digest_mismatch"),
    "an approval by an agent": ("pending", lambda p: [approval(p, approver=p.scene.agent.name)], 0, "forbidden"),
    "an approval by nobody": ("pending", lambda p: [approval(p, approver=None)], 0, "that is pending"),
    "two claims for one attempt": ("unknown", lambda p: [claim(p, p.unknown)], 0, "that is claimed"),
    "a second attempt while unknown": ("unknown", lambda p: again(p, p.unknown), 0, "that is claimed"),
    "a second attempt after an effect": ("settled", lambda p: again(p, p.settled), 0, "that is settled"),
    "a claim behind an unknown step": ("behind", lambda p: [claim(p, p.behind)], 0, "that is approved"),
    "a claim under another role": (
        "pending",
        lambda p: [approval(p), claim(p, p.pending, role="lead")],
        1,
        "its role is lead",
    ),
    "a release with no no": ("unknown", lambda p: [RELEASE], 0, "that is claimed"),
    "a release on an early no": (
        "unknown",
        lambda p: [(ev.ActionReconciled, NO | {"question": ASKED}), RELEASE],
        0,
        "early",
    ),
    "an abort that was never acknowledged": (
        "unknown",
        lambda p: [CANCEL, (ev.CancelConfirmed, {"attempt": 1, "reason": "stopped"})],
        1,
        "that is claimed",
    ),
    "a closing that the record does not support": (
        "unknown",
        lambda p: [(ev.ActionClosedUnknown, CLOSE)],
        0,
        "reason_unsupported",
    ),
    "a success read from a 500": (
        "unknown",
        lambda p: [like(p, p.unknown, ev.ActionSettled, code=500)],
        0,
        "500 does not mean",
    ),
}


def forge(past, folder, number, make, *, key=None):
    """Appends one batch to a copy of the log, and returns its offset."""
    with (
        closing(sqlite3.connect(past.ledger.data / "log.db")) as original,
        closing(sqlite3.connect(folder / "log.db")) as copy,
    ):
        original.backup(copy)
    ledger = past.events[0].ledger

    async def append():
        log = EmbeddedLog(folder / "log.db")
        end = await log.end(number)
        values = [value if isinstance(value, bytes) else encode(value, ledger) for value in make(end)]
        signing = Keys(key or (past.ledger.data / "secret").read_text().strip(), ledger).signing
        await seals.append(log, number, seals.seal(signing, ledger, number, end, values))
        await log.close()
        return end

    return asyncio.run(append())


def forge_action(past, folder, action, events, **options):
    def make(end):
        for sequence, (kind, fields) in enumerate(events, action.sequence + 1):
            fields = fields | ({"order": end} if "order" in fields else {})
            yield kind(subject=action.id, sequence=sequence, time=NOW, **fields)

    return forge(past, folder, partition_of(action.id, past.events[0].partitions), make, **options)


def replayed(folder):
    async def run():
        async with reading(folder) as (log, ledger):
            replay = Replay(log, ledger)
            return await replay.run(await replay.ends())

    return asyncio.run(run())


def test_the_same_means_can_write_a_lawful_batch(past, tmp_path):
    forge_action(past, tmp_path, past.pending, [approval(past)])
    found = replayed(tmp_path)
    assert (found.unlawful, found.events) == ([], len(past.events) + 1)


@pytest.mark.parametrize(("state", "events", "first", "words"), HISTORIES.values(), ids=HISTORIES)
def test_an_unlawful_history_is_named(past, tmp_path, state, events, first, words):
    action = getattr(past, state)
    offset = forge_action(past, tmp_path, action, events(past))
    named = replayed(tmp_path).unlawful[0]
    assert (named.action, named.offset) == (action.id, offset + first)
    assert words in named.reason


def test_a_grant_that_no_admin_gave_is_named_and_the_command_exits_1(past, tmp_path):
    agent, revision = (
        past.scene.agent.name,
        max(e.originator_version for e in past.events if e.originator_id == "authority"),
    )
    grant = RoleGranted(subject="authority", sequence=revision + 1, time=NOW, by=agent, actor=agent, role="admin")
    forge(past, tmp_path, 0, lambda _: [grant])
    done = counterfoil(past.ledger, "replay", "--data", tmp_path, "--json")
    assert (done.returncode, json.loads(done.stdout)["unlawful"][0]["reason"]) == (1, f"{agent} was not an admin")


def test_records_that_the_ledger_never_signed_are_named_and_count_for_nothing(past, tmp_path):
    offset = forge_action(past, tmp_path, past.pending, [claim(past, past.pending)], key="somebody else's secret")
    found = replayed(tmp_path)
    assert (found.unlawful, found.void_records, [each[1:] for each in found.unsigned]) == ([], 1, [(offset, offset)])
    assert counterfoil(past.ledger, "replay", "--data", tmp_path).returncode == 1


@pytest.mark.parametrize("change", [(b"action.settled", b"action.teleported"), (b'"attempt"', b'"novel":1,"attempt"')])
def test_an_event_of_a_newer_format_stops_the_replay(past, tmp_path, change):
    settled = next(value for value in log_values(past.ledger) if b"action.settled" in value)
    offset = forge(past, tmp_path, 1, lambda _: [settled.replace(*change)])
    done = counterfoil(past.ledger, "replay", "--data", tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"stops at partition 1, offset {offset}" in done.stderr


def edited(past, folder, sql):
    """Changes the batch that proposed an action."""
    forge_action(past, folder, past.pending, [approval(past)])
    with closing(sqlite3.connect(folder / "log.db")) as copy, copy:
        assert copy.execute(f"{sql} WHERE instr(records, ?)", [f'"{past.settled.id}:1"']).rowcount == 1


@pytest.mark.parametrize("sql", ["DELETE FROM batches", "UPDATE batches SET records = replace(records, 'acct', 'act')"])
def test_an_edited_log_fails_and_its_other_layers_are_still_printed(past, tmp_path, sql):
    edited(past, tmp_path, sql)
    done = counterfoil(past.ledger, "replay", "--data", tmp_path, "--layers", "--format", "csv")
    assert (done.returncode, past.unknown.id in done.stdout, past.settled.id in done.stdout) == (1, True, False)
    assert "missing or never signed" in done.stderr and "Traceback" not in done.stderr


def test_a_log_is_held_against_checkpoints_with_no_ledger_running(past, tmp_path):
    def replay():
        key = past.ledger.data / "checkpoint.pub"
        return counterfoil(past.ledger, "replay", "--data", tmp_path, "--since", tmp_path / "kept", "--key", key)

    (tmp_path / "kept").write_text("\n".join(past.checkpoints))
    forge_action(past, tmp_path, past.pending, [approval(past)])
    assert "the log extends them" in replay().stdout
    with closing(sqlite3.connect(tmp_path / "log.db")) as copy, copy:
        copy.execute("DELETE FROM batches WHERE partition = ?", [partition_of(past.pending.id, len(past.checkpoints))])
    assert ((cut := replay()).returncode, "now has only 0" in cut.stderr) == (1, True)
