"""The recovery matrix: what becomes of an effect when something goes wrong around it."""

from counterfoil.demo.operation import Reply
from counterfoil.demo.scene import Scene
from counterfoil.demo.story import Told, account, refusal, replay, story


@story(
    "A1",
    "An agent reads an account.",
    ledger="settled, with the account as its receipt",
    shop='1 call, no effect; "old" at version 1',
)
def a_read_changes_nothing(scene: Scene) -> Told:
    read = scene.agent.propose(scene.read("read"))
    receipt = "the account" if read.receipt == scene.record else read.receipt
    return Told(f"{read.status}, with {receipt} as its receipt", f"{scene.operation('read')}; {account(scene)}")


@story(
    "A2",
    "It writes to the version that it saw. That can be undone, so nobody is asked.",
    ledger="settled",
    shop='1 call, 1 effect; "new" at version 2',
)
def a_reversible_write_runs_alone(scene: Scene) -> Told:
    write = scene.agent.propose(scene.update("write"))
    return Told(write.status, f"{scene.operation('write')}; {account(scene)}")


@story(
    "A3",
    "A write lands, but its reply is lost. The agent has the shop asked, then retries.",
    ledger="unknown, then executed, then replayed",
    shop='1 call, 1 effect, 1 query; "new" at version 2',
)
def a_lost_reply_is_reconciled_and_not_repeated(scene: Scene) -> Told:
    write = scene.operation("write", cut="after")
    lost = scene.agent.propose(scene.update("write"))
    asked = scene.agent.do("reconcile", write.id)
    again = scene.agent.propose(scene.update("write"))
    return Told(f"{lost.outcome}, then {asked.outcome}, then {replay(again)}", f"{write}; {account(scene)}")


@story(
    "A4",
    "The agent uses a key again, with another payload.",
    ledger="settled, then fingerprint_mismatch",
    shop='1 call, 1 effect; "new" at version 2',
)
def a_key_names_one_payload(scene: Scene) -> Told:
    first = scene.agent.propose(scene.update("write"))
    second = refusal(lambda: scene.agent.propose(scene.update("write", "newer")))
    return Told(f"{first.status}, then {second}", f"{scene.operation('write')}; {account(scene)}")


@story(
    "A5",
    "It proposes a credit of 500, and the lead says no.",
    ledger="pending, then rejected",
    shop="no call, no effect",
)
def a_rejected_write_never_leaves(scene: Scene) -> Told:
    waiting = scene.agent.propose(scene.credit("credit", 500))
    decided = scene.lead.do("reject", waiting.id, reason="Too much for a late parcel.")
    return Told(f"{waiting.status}, then {decided.status}", str(scene.operation("credit")))


@story(
    "A6",
    "Step 1 of a run lands. The shop turns step 2 down, and the run is started again.",
    ledger="partial, then done; step 1 replayed with its first receipt",
    shop="step 1: 1 call, 1 effect; step 2: 1 call, no effect, then 2 calls, 1 effect",
)
def a_partial_run_resumes_from_its_receipts(scene: Scene) -> Told:
    steps = [scene.update("one", run="order", step="1"), scene.credit("two", run="order", step="2")]
    one, two = scene.operation("one"), scene.operation("two", fail=Reply(429))
    first, _ = map(scene.agent.propose, steps)
    halfway, two_halfway = scene.agent.get("/v1/run", name="order")["status"], str(two)
    two.fail = None
    again, _ = map(scene.agent.propose, steps)
    at_last = scene.agent.get("/v1/run", name="order")["status"]
    receipt = "its first" if first.receipt and again.receipt == first.receipt else "another"
    return Told(
        f"{halfway}, then {at_last}; step 1 {replay(again)} with {receipt} receipt",
        f"step 1: {one}; step 2: {two_halfway}, then {two}",
    )


@story(
    "A7",
    "It proposes an email, which cannot be taken back, and nobody approves.",
    ledger="pending",
    shop="no call, no effect",
)
def an_irreversible_message_waits_for_a_person(scene: Scene) -> Told:
    return Told(scene.agent.propose(scene.email("email")).status, str(scene.operation("email")))


@story(
    "A8",
    "The shop commits a credit, and the ledger dies by kill -9. It restarts; the agent retries.",
    ledger="unknown, then replayed, and executed",
    shop="1 call, 1 effect, 1 query",
)
def a_killed_worker_repeats_nothing(scene: Scene) -> Told:
    credit = scene.in_flight(scene.credit("credit"), hold="after")
    scene.ledger.kill()
    credit.proceed()
    scene.ledger.start()
    found = scene.agent.follow(credit.id, to="rest")
    again = scene.agent.propose(scene.credit("credit"))
    return Told(f"{found.outcome}, then {replay(again)}, and {scene.agent.follow(credit.id).outcome}", str(credit))


@story(
    "A9",
    "The lead undoes a write like that of A2.",
    ledger="undone",
    shop='"old" at version 1, then "new" at version 2, then "old" at version 3',
)
def an_undo_restores_the_prior_state(scene: Scene) -> Told:
    before = account(scene)
    write = scene.agent.propose(scene.update("write"))
    between = account(scene)
    scene.lead.do("undo", write.id)
    return Told(str(scene.agent.look(write.id).revoke_window), f"{before}, then {between}, then {account(scene)}")


RECOVERY = [
    a_read_changes_nothing,
    a_reversible_write_runs_alone,
    a_lost_reply_is_reconciled_and_not_repeated,
    a_key_names_one_payload,
    a_rejected_write_never_leaves,
    a_partial_run_resumes_from_its_receipts,
    an_irreversible_message_waits_for_a_person,
    a_killed_worker_repeats_nothing,
    an_undo_restores_the_prior_state,
]
