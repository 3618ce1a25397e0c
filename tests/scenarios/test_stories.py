"""Rows A1 to A9 and B1 to B4. The demo's stories hold their steps, and what ledger and shop must show."""

import pytest

from counterfoil.demo.recovery import RECOVERY, a_killed_worker_repeats_nothing
from counterfoil.demo.scene import Scene
from counterfoil.demo.stopping import STOPPING
from tests.support.ledgers import on_kafka
from tests.support.topics import Publisher, Topics

GENTLE = [story for story in RECOVERY if story is not a_killed_worker_repeats_nothing]


def each(stories):
    return pytest.mark.parametrize("story", stories, ids=lambda story: f"{story.row}-{story.play.__name__}")


def publishing(scene):
    scene.agent = Publisher(**vars(scene.agent), topics=Topics(scene.ledger))
    return scene


@each(GENTLE + STOPPING)
def test_over_http(story, scene):
    assert story.play(scene) == story.expected


@on_kafka
@each(GENTLE)
def test_published_to_kafka(story, scene):
    assert story.play(publishing(scene)) == story.expected


def test_a8_a_killed_worker_repeats_nothing_by_either_way_in(own_scene):
    story = a_killed_worker_repeats_nothing
    assert story.play(own_scene) == story.expected
    if own_scene.ledger.kafka:
        assert story.play(publishing(Scene(own_scene.ledger, own_scene.shop))) == story.expected
