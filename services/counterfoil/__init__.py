"""A ledger for the side effects of AI agents. Each name here is loaded when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from counterfoil.client import (
        Action,
        AsyncClient,
        Client,
        LedgerError,
        NotExecuted,
        Pending,
        Refused,
        Stopped,
        Unavailable,
        Unknown,
        current_action,
        stop_if_asked,
    )
    from counterfoil_projections.published import ActionOutcome, OutcomeEvent, RefusedCommand

__all__ = [
    "Action",
    "ActionOutcome",
    "AsyncClient",
    "Client",
    "LedgerError",
    "NotExecuted",
    "OutcomeEvent",
    "Pending",
    "Refused",
    "RefusedCommand",
    "Stopped",
    "Unavailable",
    "Unknown",
    "current_action",
    "stop_if_asked",
]


def __getattr__(name: str) -> Any:
    if name in ("ActionOutcome", "OutcomeEvent", "RefusedCommand"):
        return getattr(import_module("counterfoil_projections.published"), name)
    if name in __all__:
        return getattr(import_module("counterfoil.client"), name)
    raise AttributeError(f"module 'counterfoil' has no attribute {name!r}")
