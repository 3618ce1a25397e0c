"""Did that call stop? Each of the three layers answers its own question, and no other."""

from counterfoil.demo.operation import count
from counterfoil.demo.scene import Scene
from counterfoil.demo.story import Told, account, refusal, replay, story


@story(
    "B1",
    "A write is in flight when an admin revokes the agent's role.",
    ledger="listed as in flight, and settled under support as first granted; the next call: grant_revoked",
    shop="the write: 1 call, 1 effect; the next: no call, no effect",
)
def revoking_decides_the_next_call_only(scene: Scene) -> Told:
    write = scene.in_flight(scene.update("write"))
    before = scene.admin.evidence(write.id)["request"]
    report = scene.admin.post("/v1/revocations", {"actor": scene.agent.name, "role": "support"})
    write.proceed()
    ended = scene.admin.follow(write.id)
    after = scene.admin.evidence(write.id)["request"]
    following = refusal(lambda: scene.agent.propose(scene.credit("next")))
    listed = "listed" if [each["id"] for each in report["in_flight"]] == [write.id] else "not listed"
    kept = after == before and after["grant_revision"] < report["revision"]
    grant = f"{after['role']} as {'first granted' if kept else 'rewritten'}"
    return Told(
        f"{listed} as in flight, and {ended.status} under {grant}; the next call: {following}",
        f"the write: {write}; the next: {scene.operation('next')}",
    )


@story(
    "B2",
    "A credit is cancelled in flight. This tool can stop, and does.",
    ledger="confirmed and aborted, yet unknown until the shop is asked: not_executed, released",
    shop="1 call, 1 cancel, no effect",
)
def an_abort_leaves_the_outcome_to_the_target(scene: Scene) -> Told:
    credit = scene.in_flight(scene.credit("credit"))
    stopped = scene.agent.do("cancel", credit.id)
    layer = scene.agent.evidence(credit.id)["confirmation"]
    scene.agent.do("reconcile", credit.id)
    ended = scene.agent.follow(credit.id)
    return Told(
        f"{layer['state']} and {layer['reading']}, yet {stopped.outcome} until the shop is asked: "
        f"{ended.outcome}, {ended.status}",
        f"{count(len(credit.calls), 'call')}, {count(len(credit.cancels), 'cancel')}, "
        f"{count(len(credit.effects), 'effect')}",
    )


@story(
    "B3",
    "A write is cancelled in flight, but this tool cannot stop. It lands, and the lead undoes it.",
    ledger="abandoned and unknown, then abandoned and executed, then undone",
    shop='1 call, 1 effect; "new" at version 2, then "old" at version 3',
)
def a_tool_that_cannot_stop_is_abandoned(scene: Scene) -> Told:
    def layers() -> str:
        evidence = scene.agent.evidence(write.id)
        return f"{evidence['confirmation']['reading']} and {evidence['reconciliation']['outcome']}"

    write = scene.in_flight(scene.update("write"))
    scene.agent.do("cancel", write.id)
    cancelled = layers()
    write.proceed()
    scene.agent.follow(write.id)
    landed, between = layers(), account(scene)
    scene.lead.do("undo", write.id)
    return Told(
        f"{cancelled}, then {landed}, then {scene.agent.look(write.id).revoke_window}",
        f"{write}; {between}, then {account(scene)}",
    )


@story(
    "B4",
    "An email's reply is lost, and the shop cannot be asked. An admin closes it; the agent retries.",
    ledger="closed_unknown, still claimed and unknown, with the gap target-status-unavailable; replayed",
    shop="1 call, 1 effect",
)
def a_release_closes_without_a_verdict(scene: Scene) -> Told:
    email = scene.operation("email", cut="after")
    scene.approved(scene.email("email"))
    closed = scene.admin.do("release", email.id, note="The mail service keeps no record.", reason="no_status_query")
    again = scene.agent.propose(scene.email("email"))
    gap = scene.admin.evidence(email.id)["reconciliation"]["gap"]
    return Told(
        f"{closed.disposition}, still {again.status} and {again.outcome}, with the gap {gap}; {replay(again)}",
        str(email),
    )


STOPPING = [
    revoking_decides_the_next_call_only,
    an_abort_leaves_the_outcome_to_the_target,
    a_tool_that_cannot_stop_is_abandoned,
    a_release_closes_without_a_verdict,
]
