"""One actor of every kind around one principal's actions, and actions in each state for them to try."""

from itertools import count

HOLDER = "the secret of one invocation"
KINDS = "nobody withdrawn stranger proposer principal approver undoer auditor subscriber admin".split()  # noqa: SIM905


class Cast:
    def __init__(self, scene, approving_role="lead", undoing_role="lead"):
        self.scene, self.admin, self._numbers = scene, scene.admin, count()
        self.stranger = scene.add("stranger", "agent", "support", "own")
        self.proposer = scene.add("proposer", "agent", "support", "own")
        self.principal = scene.add("principal", "person", "support", "own")
        self.approver = scene.add("approver", "person", approving_role)
        self.undoer = scene.add("undoer", "person", undoing_role)
        self.auditor = scene.add("auditor", "person", "auditor")
        self.subscriber = scene.add("subscriber", "person", "subscriber")
        self.withdrawn = scene.add("withdrawn", "person", "admin", "auditor", "lead", "support", "own")
        self.admin.post("/v1/delegations", {"person": self.principal.name, "agent": self.proposer.name})

    def withdraw(self):
        self.admin.post("/v1/token-withdrawals", {"actor": self.withdrawn.name})

    def token(self, kind):
        return None if kind == "nobody" else getattr(self, kind).token

    def fresh(self):
        return f"fresh-{next(self._numbers)}"

    def proposal(self, tool="issue_credit", amount=20):
        name = self.fresh()
        payload = {"account": self.scene.account, "amount": amount, "order": name}
        return {"key": name, "run": name, "tool": tool, "payload": payload, "on_behalf_of": self.principal.name}

    def executed(self):
        return self.proposer.propose(self.proposal())

    def pending(self):
        return self.proposer.propose(self.proposal(amount=500))

    def unclaimed(self):
        return self.proposer.propose(self.proposal("own_pay"), wait=0)

    def held(self):
        action = self.unclaimed()
        return self.proposer.do("claim", action.id, holder=HOLDER, attempt=action.attempt)

    def unknown(self):
        action = self.held()
        self.proposer.post(f"/v1/actions/{action.id}/end", {"holder": HOLDER, "outcome": "unknown"})
        return self.proposer.look(action.id)

    def spare(self, kind="agent"):
        """The name of an actor whom nobody else needs."""
        return self.scene.add(self.fresh(), kind, "support").name
