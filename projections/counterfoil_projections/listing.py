"""The outcomes projector's tables, which are also where actions are searched."""

from typing import Annotated, NamedTuple

from pydantic import Field, StringConstraints

from counterfoil_events.advice import view
from counterfoil_events.transitions import STATUS, Phase
from counterfoil_events.values import Label, Model, Outcome, Status
from counterfoil_events.views import ActionView, Page
from counterfoil_projections.feed import Feed
from counterfoil_projections.outcomes import Standing
from counterfoil_projections.tables import marks


class Search(Model):
    key: Label | None = None
    status: Status | None = None
    outcome: Outcome | None = None
    principal: Label | None = None
    tool: Label | None = None
    run: Label | None = None
    stale: bool | None = None
    """Unknown, no longer waited for, and not closed by an admin."""
    after: Annotated[str, StringConstraints(pattern=r"^\d+-act_[0-9a-f]+$")] | None = None
    """The `next` of the page before."""
    limit: int = Field(100, ge=1, le=1000)


class Viewer(NamedTuple):
    """One who does not see everything."""

    name: str
    approves: list[str]
    undoes: list[str]
    tools: list[str]

    def sees(self, step: ActionView) -> bool:
        """For a step of a run, which is never a compensation."""
        return self.name in (step.principal, step.proposer) or step.tool in self.approves


def visible_to(viewer: Viewer | None) -> tuple[str, list[str]]:
    """A condition on the actions or on the feed, and its parameters."""
    if viewer is None:
        return "TRUE", []
    tools = f"tool IN ({marks(viewer.approves)}) OR undoes IN ({marks(viewer.undoes)})"
    to_run = f"undoes IS NOT NULL AND tool IN ({marks(viewer.tools)})"
    names = [viewer.name, viewer.name, *viewer.approves, *viewer.undoes, *viewer.tools]
    return f"(principal = ? OR proposer = ? OR {tools} OR {to_run})", names


class Listing(Feed):
    columns = ("place", "key", "principal", "proposer", "tool", "undoes", "run", "status", "outcome", "stale")
    indexes = (
        "(place)",
        "(key)",
        "(principal, place)",
        "(run, place) WHERE run IS NOT NULL",
        "(status, place) WHERE status <> 'settled'",
    )

    def values(self, document: Standing) -> tuple[str | None, ...]:
        action = document.action
        assert action.proposed_at
        stale = action.outcome is Outcome.UNKNOWN and action.phase is not Phase.IN_FLIGHT and not action.disposition
        return (
            f"{round(action.proposed_at.timestamp() * 1e6):017}-{action.id}",
            action.proposal.key,
            action.principal,
            action.proposer,
            action.proposal.tool,
            action.original.tool if action.original else None,
            action.proposal.run,
            STATUS[action.phase].value,
            action.outcome.value if action.outcome else None,
            "yes" if stale else "no",
        )

    def search(self, search: Search, viewer: Viewer | None) -> Page:
        equal = search.model_dump(mode="json", exclude_none=True, exclude={"after", "limit"})
        if search.stale is not None:
            equal["stale"] = "yes" if search.stale else "no"
        where = ["place > ?", *(f"{column} = ?" for column in equal)]
        parameters = [search.after or "", *equal.values()]
        if (
            search.stale
            or search.status not in (None, Status.SETTLED)
            or search.outcome not in (None, Outcome.EXECUTED)
        ):
            where.append("status <> 'settled'")  # said again in the index's own words, so that it is used
        visible, names = visible_to(viewer)
        sql = f"SELECT place, doc FROM {self.name} WHERE {' AND '.join(where)} AND {visible} ORDER BY place LIMIT ?"
        rows = self.select(sql, [*parameters, *names, search.limit + 1])
        shown = rows[: search.limit]
        items = [view(self.parse(text).action) for _, text in shown]
        return Page(items=items, next=shown[-1][0] if len(rows) > len(shown) else None)
