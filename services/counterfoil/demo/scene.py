"""A fresh agent, lead and account, so that stories can share one ledger and one shop."""

from functools import cached_property
from typing import Any

from counterfoil.demo.actor import Actor
from counterfoil.demo.operation import Operation
from counterfoil.demo.process import LedgerProcess
from counterfoil.demo.shop import Shop
from counterfoil_events.identity import action_id, compensation_id
from counterfoil_events.values import Json
from counterfoil_events.views import ActionView


class Scene:
    def __init__(self, ledger: LedgerProcess, shop: Shop) -> None:
        self.ledger, self.shop = ledger, shop
        self.account = shop.open_account()
        self.admin = Actor(ledger.http, "admin", ledger.admin_token)

    @cached_property
    def agent(self) -> Actor:
        return self.add("support-agent", "agent", "support")

    @cached_property
    def lead(self) -> Actor:
        return self.add("lead", "person", "lead")

    @property
    def record(self) -> Json:
        """The account, as the shop has it now."""
        return self.shop.accounts[self.account]

    def add(self, name: str, kind: str, *roles: str) -> Actor:
        name += self.account.removeprefix("acct")
        issued = self.admin.post("/v1/actors", {"name": name, "kind": kind, "roles": roles})
        return Actor(self.ledger.http, name, issued["token"])

    def operation(self, key: str, **trouble: Any) -> Operation:
        """The shop's record of the agent's action with this key."""
        return self.shop.operation(action_id(self.agent.name, key), **trouble)

    def undoing(self, action: str, **trouble: Any) -> Operation:
        return self.shop.operation(compensation_id(action), **trouble)

    def in_flight(self, proposal: Json, **trouble: Any) -> Operation:
        """Proposes, and returns once the shop holds the call: by default, before its effect."""
        operation = self.operation(proposal["key"], **{"hold": "before"} | trouble)
        self.agent.propose(proposal, wait=0)
        operation.wait_until_held()
        return operation

    def approved(self, proposal: Json) -> ActionView:
        return self.lead.approve(self.agent.propose(proposal))

    def read(self, key: str) -> Json:
        return {"key": key, "tool": "read_account", "payload": {"account": self.account}}

    def update(self, key: str, value: Any = "new", version: int = 1, **more: Any) -> Json:
        stated = [{"record": self.account, "version": version}]
        return {"key": key, "tool": "update_account", "payload": {"value": value}, "preconditions": stated} | more

    def credit(self, key: str, amount: int = 20, **more: Any) -> Json:
        """Above 50 it waits for a person."""
        return {"key": key, "tool": "issue_credit", "payload": {"account": self.account, "amount": amount}} | more

    def email(self, key: str, text: str = "Your order has shipped.", **more: Any) -> Json:
        return {"key": key, "tool": "send_email", "payload": {"account": self.account, "text": text}} | more
