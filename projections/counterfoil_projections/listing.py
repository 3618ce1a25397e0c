"""The outcomes projector's tables, which are also where actions are searched."""

from typing import Annotated, NamedTuple

from pydantic import Field, StringConstraints

from counterfoil_events.advice import view
from counterfoil_events.transitions import STATUS, Phase
from counterfoil_events.values import Key, Label, Model, Outcome, Status
from counterfoil_events.views import ActionView, Page
from counterfoil_projections.feed import Feed
from counterfoil_projections.outcomes import Standing
from counterfoil_projections.tables import marks


class Search(Model):
    key: Key | None = None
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


def _ways_to_see(viewer: Viewer | None) -> list[tuple[str, list[str]]]:
    """Conditions with their parameters. Each has an index of its own."""
    if viewer is None:
        return [("TRUE", [])]
    return [
        ("principal = ?", [viewer.name]),
        ("proposer = ? AND proposer <> principal", [viewer.name]),
        *(("tool = ?", [tool]) for tool in viewer.approves),
        *(("undoes = ?", [tool]) for tool in viewer.undoes),
        *(("tool = ? AND undoes IS NOT NULL", [tool]) for tool in viewer.tools),
    ]


def visible_to(viewer: Viewer | None) -> tuple[str, list[str]]:
    """One condition on the actions or on the feed. CASE keeps a planner to the index that the rest of a query has."""
    ways = _ways_to_see(viewer)
    cases = " ".join(f"WHEN {condition} THEN TRUE" for condition, _ in ways)
    return f"CASE {cases} ELSE FALSE END", [name for _, names in ways for name in names]


class Listing(Feed):
    columns = ("place", "key", "principal", "proposer", "tool", "undoes", "run", "status", "outcome", "stale")
    indexes = (
        "(place)",
        "(key)",
        "(principal, place)",
        "(tool, place)",
        "(proposer, place) WHERE proposer <> principal",
        "(undoes, place) WHERE undoes IS NOT NULL",
        "(tool, place) WHERE undoes IS NOT NULL",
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
        unsettled = search.status not in (None, Status.SETTLED) or search.outcome not in (None, Outcome.EXECUTED)
        few = search.key or search.run or search.stale or unsettled
        # With few to find, `|| ''` keeps a planner from the indexes that cover many.
        where = [
            f"{column} || '' = ?" if few and column in ("principal", "tool") else f"{column} = ?" for column in equal
        ]
        if (search.stale or unsettled) and not search.status:
            where.append(f"status IN ({', '.join(repr(each.value) for each in Status if each is not Status.SETTLED)})")
        if search.stale or unsettled:
            where.append("status <> 'settled'")  # said again in the index's own words, so that it is used
        places: dict[str, str] = {}
        for visible, names in [visible_to(viewer)] if few else _ways_to_see(viewer):
            condition = " AND ".join([*where, visible, "place > ?"])
            sql = f"SELECT place, id FROM {self.name} WHERE {condition} ORDER BY place LIMIT ?"
            places |= dict(self.select(sql, [*equal.values(), *names, search.after or "", search.limit + 1]))
        shown = sorted(places)[: search.limit]
        sql = f"SELECT doc FROM {self.name} WHERE id IN ({marks(shown)}) ORDER BY place"
        items = [view(self.parse(text).action) for (text,) in self.select(sql, [places[place] for place in shown])]
        return Page(items=items, next=shown[-1] if len(places) > len(shown) else None)
