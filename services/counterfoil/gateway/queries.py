"""The parameters that operations take in a URL's query."""

from typing import Annotated, Literal

from pydantic import Field

from counterfoil_events.values import Label, Model, Name

Seconds = Annotated[float, Field(ge=0, le=3600, allow_inf_nan=False)]


class Nothing(Model):
    pass


class Wait(Model):
    wait: Seconds = 0
    """Seconds to wait for the action to need a person, or for its call to end."""


class Await(Model):
    wait: Seconds = 30
    """Seconds to wait for the action to need a person, or for its call to end."""


class Proposing(Await):
    cancel_on_disconnect: bool = False
    """If this connection drops while it waits, the action is cancelled."""


class Following(Wait):
    until: Literal["rest", "end"] = "rest"
    """With `end`, the wait goes on through approvals and unknowns, until the action is resolved."""


class Run(Model):
    name: Label
    principal: Name | None = None
    """Needed only when several principals have a run of this name."""


class UndoingRun(Run, Await):
    pass
