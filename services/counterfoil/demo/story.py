"""A story says what should happen. Playing it tells, in the same words, what did."""

from collections.abc import Callable
from typing import NamedTuple

from counterfoil.demo.actor import Refused
from counterfoil.demo.scene import Scene
from counterfoil_events.views import ActionView


class Told(NamedTuple):
    ledger: str
    shop: str


Play = Callable[[Scene], Told]


class Story(NamedTuple):
    row: str
    title: str
    expected: Told
    play: Play


def story(row: str, title: str, *, ledger: str, shop: str) -> Callable[[Play], Story]:
    return lambda play: Story(row, title, Told(ledger, shop), play)


def refusal(attempt: Callable[[], ActionView]) -> str:
    """The code with which the ledger refuses."""
    try:
        return f"not refused, but {attempt().status}"
    except Refused as refused:
        return refused.code


def replay(action: ActionView) -> str:
    return "replayed" if action.replayed else f"not replayed, but attempt {action.attempt}"


def account(scene: Scene) -> str:
    return f'"{scene.record["value"]}" at version {scene.record["version"]}'
