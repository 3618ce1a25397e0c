"""A pytest fixture that gives a throwaway ledger. Every pytest run loads this file, so the rest is loaded on use."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import cached_property
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Self

import pytest

if TYPE_CHECKING:
    from counterfoil.client import Action, Client, LedgerError


class ThrowawayLedger:
    """A real ledger on loopback. `policy` is TOML or a Path, and `env` adds the variables that it uses."""

    def __init__(self, policy: str | Path, env: Mapping[str, str] = {}) -> None:
        from counterfoil.demo.actor import Actor
        from counterfoil.demo.process import LedgerProcess
        from counterfoil_events.policy import parse_policy

        policy = Path(policy) if isinstance(policy, str) and policy.endswith(".toml") and "=" not in policy else policy
        text = policy if isinstance(policy, str) else policy.read_text("utf-8")
        self._roles, self._numbers = list(parse_policy(text.encode()).roles), count(1)
        with ExitStack() as stack:
            process = LedgerProcess(Path(stack.enter_context(TemporaryDirectory(prefix="counterfoil-"))), text)
            # The settings of a real ledger, such as its Kafka, must not reach this one.
            inherited = {name: value for name, value in process.env.items() if not name.startswith("COUNTERFOIL_")}
            process.env = {**inherited, **env}
            stack.enter_context(process)
            self.url, self._admin = process.url, Actor(process.http, "admin", process.admin_token)
            self._stack = stack.pop_all()

    def token(self, *roles: str, kind: str = "agent", name: str | None = None) -> str:
        """Adds an actor."""
        actor = {"name": name or f"{kind}-{next(self._numbers)}", "kind": kind, "roles": roles}
        return str(self._admin.post("/v1/actors", actor)["token"])

    def client(self, *roles: str, kind: str = "agent", name: str | None = None) -> Client:
        """Adds an actor, and connects as it."""
        from counterfoil.client import Client

        return self._stack.enter_context(Client(self.url, self.token(*roles, kind=kind, name=name)))

    @cached_property
    def person(self) -> Client:
        """A person who has every role of the policy, and sees every action."""
        return self.client(*self._roles, "auditor", kind="person")

    def pending(self) -> list[Action]:
        page = self.person.actions(status="pending")
        found = list(page.items)
        while page.next:
            page = self.person.actions(status="pending", after=page.next)
            found += page.items
        return found

    def approve(self, what: Action | LedgerError | str | None = None) -> Action:
        """Takes an action, its id or the `Pending` that it raised. By default, the only one that waits."""
        action = what.action if isinstance(what, Exception) else what
        if action is None:
            if len(waiting := self.pending()) != 1:
                raise LookupError(f"{len(waiting)} actions wait for approval, not one")
            action = waiting[0]
        return self.person.approve(self.person.get(action))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()


@pytest.fixture
def counterfoil_ledger() -> Iterator[Callable[..., ThrowawayLedger]]:
    """Call it with a policy to start a ledger, which is gone after the test."""
    with ExitStack() as stack:
        yield lambda policy, env={}: stack.enter_context(ThrowawayLedger(policy, env))
