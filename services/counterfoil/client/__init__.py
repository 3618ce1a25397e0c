"""What agents import: the two clients, and the tools that they govern."""

from counterfoil.client.clients import AsyncClient, Client
from counterfoil.client.errors import LedgerError, NotExecuted, Pending, Refused, Stopped, Unavailable, Unknown
from counterfoil.client.invocation import current_action, stop_if_asked
from counterfoil_events.views import ActionView as Action

__all__ = [
    "Action",
    "AsyncClient",
    "Client",
    "LedgerError",
    "NotExecuted",
    "Pending",
    "Refused",
    "Stopped",
    "Unavailable",
    "Unknown",
    "current_action",
    "stop_if_asked",
]
