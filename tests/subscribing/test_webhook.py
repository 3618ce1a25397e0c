"""`counterfoil subscribe --webhook`, against a receiver on loopback."""

import json
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from counterfoil import OutcomeEvent
from counterfoil.demo.operation import Reply
from counterfoil.demo.process import until
from counterfoil.subscribing.place import Place
from counterfoil.subscribing.webhook import message

pytestmark = [pytest.mark.parametrize("ledger", ["embedded"], indirect=True), pytest.mark.xdist_group("embedded")]
SECRET = "T000/B000/s3cret"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status = self.server.failures.pop(0) if self.server.failures else 200
        if status == 200:
            self.server.taken.append(body["text"])
        self.send_response(status)
        self.end_headers()


@pytest.fixture
def hook():
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.taken, server.failures, server.url = [], [], f"http://127.0.0.1:{server.server_port}/{SECRET}"
        Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


def finished(child):
    printed = "".join(child.communicate(timeout=60))
    assert "s3cret" not in printed
    return child.returncode, printed


def test_people_are_told_once_and_only_of_what_still_waits(scene, subscribe, hook, tmp_path):
    scene.approved(scene.email("approved"))
    scene.agent.propose(scene.credit("automatic"))
    waiting = scene.agent.propose(scene.credit("<!channel> & <http://a|b> \u202e", 500))
    options, hook.failures = ["--once", "--place", tmp_path / "place"], [404, 503]

    code, printed = finished(subscribe(*options, COUNTERFOIL_WEBHOOK=hook.url))
    assert (code, hook.taken) == (1, [])
    assert "answered 404" in printed
    assert "\u202e" not in printed
    for _ in range(2):
        assert finished(subscribe(*options, "--webhook", hook.url))[0] == 0
    [text] = hook.taken
    assert 'key "&lt;!channel&gt; &amp; &lt;http://a|b&gt; \\u202e"' in text
    assert text.endswith(f"counterfoil approve {waiting.id}")


def test_an_unknown_is_told_once_it_has_lasted_even_across_a_restart(scene, subscribe, hook, tmp_path):
    scene.operation("credit", reply=Reply(500))
    assert scene.agent.propose(scene.credit("credit")).outcome == "unknown"
    options = ["--place", tmp_path / "place", "--webhook", hook.url]

    assert (finished(subscribe(*options, "--once"))[0], hook.taken) == (0, [])
    subscribe(*options, "--unknown-after", "2s")
    assert until(lambda: hook.taken)[0].startswith("Outcome still unknown: issue_credit")


def test_a_conflict_is_told_once_however_often_it_is_delivered(scene):
    start = scene.agent.get("/v1/outcomes", after="now")["cursor"]
    scene.agent.propose(scene.read("read"))
    [event] = until(lambda: scene.agent.get("/v1/outcomes", after=start)["items"])
    conflict, place = OutcomeEvent(**event | {"data": event["data"] | {"conflict": True}}), Place(cursor=None)

    place.note(conflict)
    [concern] = place.due(datetime.now(UTC), timedelta(days=1))
    assert message(concern)["text"].startswith("The target contradicted itself")
    concern.told = True
    place.note(conflict)
    assert not list(place.due(datetime.now(UTC), timedelta(0)))


def test_bad_input_is_named(subscribe, tmp_path):
    (other := tmp_path / "notes.txt").write_text("mine")
    cases = {
        "not an http or https URL": subscribe("--webhook", f"hooks/{SECRET}"),
        "was not written by": subscribe("--place", other),
        "nor a cursor": subscribe("--after", "yesterday"),
    }
    for words, child in cases.items():
        code, printed = finished(child)
        assert code == 1
        assert words in printed
    assert other.read_text() == "mine"
