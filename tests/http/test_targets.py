"""What a real ledger puts on the wire for awkward values, and what it makes of awkward replies."""

import gzip
import json
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from secrets import token_hex
from threading import Thread
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote

import pytest

from counterfoil.demo.actor import Actor
from counterfoil.demo.process import LedgerProcess
from counterfoil_events.policy import parse_policy
from counterfoil_events.refusals import Refusal
from tests.support.ledgers import refused
from tests.support.programs import free_port

pytestmark = pytest.mark.xdist_group("targets")
SECRET = "a-secret-of-the-ledger"
CALL = 'call = "POST http://TARGET/call"\n'
OK_OR_NOT = 'reply = { executed = "body.ok", not_executed = "!body.ok" }\n'
TOOLS = {
    "plain": CALL,
    "url": 'call = "POST http://TARGET/a/{payload.v}/b?q={payload.v}&end=1"',
    "query": 'call = "POST http://TARGET/a?q={payload.v}&end=1"',
    "header": CALL + 'headers = { X-Note = "<{payload.v}>", X-Key = "${SECRET}" }',
    "json": CALL + 'json = { whole = "{payload.v}", within = ["<{payload.v}>"] }',
    "form": CALL + 'form = { v = "{payload.v}", nested = { v = "{payload.v}" } }',
    "later": CALL + 'cancel = "POST http://TARGET/{payload.v}"\nabortable = "yes"',
    "login": 'call = "POST http://user:${PASSWORD}@TARGET/call"',
    "keyed": CALL + 'idempotency_header = "X-Request-Id"',
    "worded": CALL + OK_OR_NOT,
    "hasty": CALL + OK_OR_NOT + 'timeout = "1s"',
    "denied": CALL + 'reply.not_executed = "!has(body.id)"',
    "queued": CALL + 'reply = { executed = "code == 202", reference = "headers.location", keep = "body.job" }',
    "versioned": CALL
    + 'precondition = "GET http://TARGET/{record}"\ncancel = "POST http://TARGET/{version}"\nabortable = "yes"'
    + '\nheaders.X-Key = "${SECRET}"',
}
ASKED = 'status = "GET http://TARGET/status/{id}"\nreconcile_after = []\nsettle_lag = "0s"\n'
POLICY = (
    f'[roles.all]\ntools = {list(TOOLS)}\nundoes = {list(TOOLS)}\n[tools.undo]\nclass = "irreversible"\n{CALL}{ASKED}'
) + "".join(
    f'[tools.{name}]\nclass = "compensable"\nauto_approve = true\ncompensation = "undo"\n{ASKED}{own}\n'
    for name, own in TOOLS.items()
)
PRINTABLE = [
    "a/b",
    "//elsewhere.invalid",
    "a?b=c&d=e",
    "a#b",
    "u:p@elsewhere.invalid",
    "%2e%2e%2f",
    "a b+c",
    '","x":"\\',
]
PRINTABLE += ["{id}", "{{payload.v}}", "}{", "${SECRET}"]
UNPRINTABLE = ["a\r\nX-Added: 1", "a\r\n\r\nGET /second HTTP/1.1\r\n\r\n", "a\0b", "café\u2028"]
CLIMBING = ["..", ".", "../a", "a/../..", "..\\a", ""]


class Target(BaseHTTPRequestHandler):
    """Keeps each request, and writes the bytes that the test chose."""

    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append(SimpleNamespace(path=self.path, headers=self.headers, body=body.decode()))
        with suppress(ConnectionError):
            for chunk in self.server.reply():
                self.wfile.write(chunk)

    do_GET = do_POST = answer


def head(*headers, code=200):
    return "\r\n".join([f"HTTP/1.1 {code} X", "Connection: close", *headers, "", ""]).encode()


def whole(body, *headers, code=200):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return lambda: [head(f"Content-Length: {len(body)}", *headers, code=code) + body]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with ThreadingHTTPServer(("127.0.0.1", 0), Target) as target:
        Thread(target=target.serve_forever, args=[0.05], daemon=True).start()
        policy = POLICY.replace("TARGET", f"127.0.0.1:{target.server_port}")
        with LedgerProcess(
            tmp_path_factory.mktemp("targets"),
            policy,
            port=free_port(),
            env={"SECRET": SECRET, "PASSWORD": "hunter2abc/xyz"},
        ) as ledger:
            yield target, Actor(ledger.http, "admin", ledger.admin_token)
        target.shutdown()


@pytest.fixture
def target(served):
    target, _ = served
    target.seen, target.reply = [], whole({"id": "effect-1"})
    return target


@pytest.fixture
def user(served):
    _, admin = served
    issued = admin.post("/v1/actors", {"name": f"user-{token_hex(4)}", "kind": "person", "roles": ["all"]})
    return Actor(admin.http, issued["name"], issued["token"])


def run(user, tool, **payload):
    return user.propose({"key": token_hex(4), "tool": tool, "payload": payload})


def assert_refused_unclaimed(target, user, tool, **payload):
    with refused("template_unfilled") as refusal:
        run(user, tool, **payload)
    problem = refusal.value.problem
    assert "payload.v" in problem["detail"]
    assert (problem["action"]["outcome"], target.seen) == (None, [])  # any claim would give it an outcome


@pytest.mark.parametrize("tool", ["url", "query", "header", "json", "form", "later"])
def test_a_missing_field_refuses_before_any_claim(target, user, tool):
    assert_refused_unclaimed(target, user, tool, other=1)


@pytest.mark.parametrize(
    ("tool", "value"), [*(("url", each) for each in [*CLIMBING, None]), *(("header", each) for each in UNPRINTABLE)]
)
def test_a_value_that_cannot_be_escaped_refuses_before_any_claim(target, user, tool, value):
    assert_refused_unclaimed(target, user, tool, v=value)


@pytest.mark.parametrize("value", PRINTABLE + UNPRINTABLE)
def test_a_value_is_one_segment_of_a_path(target, user, value):
    run(user, "url", v=value)
    [request] = target.seen
    assert [unquote(part) for part in request.path.partition("?")[0].split("/")] == ["", "a", value, "b"]


@pytest.mark.parametrize("value", PRINTABLE)
def test_a_value_is_part_of_one_header(target, user, value):
    run(user, "header", v=value)
    [request] = target.seen
    assert (request.headers.get_all("x-note"), request.headers["x-key"]) == ([f"<{value}>"], SECRET)


@pytest.mark.parametrize("value", PRINTABLE + UNPRINTABLE + CLIMBING)
def test_a_value_is_one_field_of_a_query_a_form_or_json(target, user, value):
    for tool in "query", "form", "json":
        run(user, tool, v=value)
    query, form, body = target.seen
    assert parse_qsl(query.path.removeprefix("/a?"), keep_blank_values=True) == [("q", value), ("end", "1")]
    assert parse_qsl(form.body, keep_blank_values=True) == [("v", value), ("nested[v]", value)]
    assert json.loads(body.body) == {"whole": value, "within": [f"<{value}>"]}


def test_an_object_keeps_its_type_in_json_and_is_one_field_of_a_form(target, user):
    value = {"a": [1, True, None, "{id}"]}
    run(user, "json", v=value)
    run(user, "form", v=value)
    body, form = target.seen
    assert json.loads(body.body)["whole"] == value
    assert [(name, json.loads(text)) for name, text in parse_qsl(form.body)] == [("v", value), ("nested[v]", value)]


def test_the_chosen_header_holds_the_id_on_every_attempt(target, user):
    target.reply = whole({}, code=429)
    first, second = (user.propose({"key": "again", "tool": "keyed", "payload": {}}) for _ in range(2))
    assert second.attempt == 2
    assert [(each.headers["x-request-id"], each.headers["idempotency-key"]) for each in target.seen] == 2 * [
        (first.id, None)
    ]


@pytest.mark.parametrize("name", ["Content-Length", "If-Match", "x-key"])
def test_the_id_cannot_take_the_place_of_another_header(name):
    with pytest.raises(Refusal, match=f"idempotency_header cannot be {name}"):
        parse_policy(POLICY.replace("[tools.header]", f'[tools.header]\nidempotency_header = "{name}"').encode())


def test_a_call_stays_conditional_when_only_another_request_names_the_version(target, user):
    target.reply = whole({"version": 7})
    user.propose({"key": "k", "tool": "versioned", "payload": {}, "preconditions": [{"record": "r", "version": 7}]})
    assert (target.seen[-1].path, target.seen[-1].headers["if-match"]) == ("/call", '"7"')


NO = b'{"ok": false, "status": "not_executed"}'
PADDING = b" " * 2**16


def dribble():
    yield head("Content-Length: 9999") + NO
    for _ in range(600):
        time.sleep(0.05)
        yield b" "


UNREADABLE = {
    "huge": whole(NO + 32 * PADDING),
    "endless": lambda: [head(), NO, *[PADDING] * 100_000],
    "compressed": whole(gzip.compress(NO), "Content-Encoding: gzip"),
    "html": whole(b"<h1>not_executed</h1>"),
    "empty": whole(b""),
    "not text": whole(b"\xff\0\xfe"),
    "two-faced": whole(b'{"ok": true, "ok": false, "status": "executed", "status": "not_executed"}'),
    "deep": whole(b"[" * 100_000),
    "cut, with no length": lambda: [head(), NO[:-1]],
}
BROKEN = {
    "silent": list,
    "not HTTP": lambda: [NO],
    "cut in its head": lambda: [head()[:-2]],
    "cut in its body": lambda: [head("Content-Length: 9999"), NO],
    "cut between chunks": lambda: [head("Transfer-Encoding: chunked"), b"%x\r\n%b\r\n" % (len(NO), NO)],
    "endless head": lambda: [head()[:-2], *[b"X: a" + PADDING + b"\r\n"] * 100_000],
    "redirect": whole(b"", "Location: /elsewhere", code=307),
}


@pytest.mark.parametrize(
    ("tool", "kind"),
    [*((tool, kind) for tool in ("worded", "denied") for kind in UNREADABLE), *(("plain", kind) for kind in BROKEN)],
)
def test_a_bad_reply_is_no_verdict_on_a_call_or_a_query(target, user, tool, kind):
    target.reply = (UNREADABLE | BROKEN)[kind]
    began, action = time.monotonic(), run(user, tool)
    assert (action.outcome, action.in_flight) == ("unknown", False)
    assert user.do("reconcile", action.id).outcome == "unknown"
    assert time.monotonic() - began < 15, "it ended by the time-out, and not by the size cap"
    assert [request.path for request in target.seen] == ["/call", f"/status/{action.id}"]

    target.reply = whole(NO)
    assert user.do("reconcile", action.id).outcome == "not_executed"


def test_a_dribbled_reply_ends_at_the_time_out(target, user):
    target.reply, began = dribble, time.monotonic()
    action = run(user, "hasty")
    assert (action.outcome, user.do("reconcile", action.id).outcome) == ("unknown", "unknown")
    assert 2 <= time.monotonic() - began < 10


@pytest.mark.parametrize("kind", ["huge", "endless", "compressed"])
def test_where_the_code_alone_decides_an_unreadable_body_costs_only_the_receipt(target, user, kind):
    target.reply = UNREADABLE[kind]
    action = run(user, "plain")
    assert (action.outcome, action.receipt) == ("executed", None)


@pytest.mark.parametrize(
    ("tool", "code", "body", "outcome"),
    [
        ("worded", 200, {"ok": True}, "executed"),
        ("worded", 200, {"ok": False}, "not_executed"),
        ("worded", 200, {"ok": "false"}, "unknown"),
        ("worded", 200, {"state": "pending"}, "unknown"),
        ("denied", 200, {"id": 1}, "executed"),
        ("denied", 200, {}, "not_executed"),
        ("plain", 202, {}, "unknown"),
        ("queued", 200, {}, "unknown"),
        ("queued", 422, {}, "not_executed"),
    ],
)
def test_a_tools_own_rules_read_the_reply(target, user, tool, code, body, outcome):
    target.reply = whole(body, code=code)
    assert run(user, tool).outcome == outcome


def test_a_202_can_be_success_and_only_what_is_kept_is_on_record(target, user):
    target.reply = whole({"job": {"n": 7}, "card": "private-number"}, "Location: /jobs/7", code=202)
    action = run(user, "queued")
    assert (action.outcome, action.reference, action.receipt) == ("executed", "/jobs/7", {"n": 7})
    assert "private-number" not in json.dumps(user.evidence(action.id))


@pytest.mark.parametrize(("answer", "window"), [("executed", "corrected"), ("not_executed", "failed")])
def test_an_accepted_undo_awaits_the_targets_final_word(target, user, answer, window):
    action = run(user, "plain")
    target.reply = whole({}, code=202)
    undo = user.do("undo", action.id)
    assert user.look(action.id).revoke_window == "awaiting_target"

    target.reply = whole({"status": answer})
    user.do("reconcile", undo.id)
    assert user.look(action.id).revoke_window == window


@pytest.mark.parametrize("code", [400, 401, 402, 403, 404, 405, 408, 409, 410, 412, 415, 422, 429, 500, 503])
def test_only_the_codes_that_turn_a_request_down_prove_that_nothing_ran(target, user, code):
    target.reply = whole({}, code=code)
    assert run(user, "plain").outcome == ("unknown" if code in (408, 409, 410, 500, 503) else "not_executed")


def test_a_password_that_breaks_its_url_is_not_quoted(target, user):
    action = run(user, "login")
    assert (action.outcome, "percent-encode" in action.detail, "hunter2" in action.detail) == (
        "not_executed",
        True,
        False,
    )


def test_a_tools_headers_go_on_each_of_its_requests(target, user):
    target.reply = whole({"version": 1}, code=202)
    action = user.propose({"key": "one", "tool": "versioned", "preconditions": [{"record": "a", "version": 1}]})
    user.do("cancel", action.id)
    user.do("reconcile", action.id)
    assert [request.headers["x-key"] for request in target.seen] == [SECRET] * 4
