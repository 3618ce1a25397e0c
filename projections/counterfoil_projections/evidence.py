"""An action's three layers, side by side. Nothing folds them into one word."""

from typing import Literal

from counterfoil_events.views import ActionView, View
from counterfoil_projections.confirmation import ConfirmationLayer
from counterfoil_projections.reconciliation import ReconciliationLayer
from counterfoil_projections.request import RequestLayer


class Behind(View):
    """Stands for a layer whose projector has not reached the action. It is not an empty layer."""

    behind: Literal[True] = True


class Evidence(View):
    id: str
    action: ActionView
    behind: list[str]
    """The layers whose projectors have not caught up with the log."""
    request: RequestLayer | Behind
    confirmation: ConfirmationLayer | Behind
    reconciliation: ReconciliationLayer | Behind
