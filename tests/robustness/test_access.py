"""Every operation against every kind of actor, by each way in."""

import json
from contextlib import ExitStack
from itertools import count
from urllib.parse import urlencode

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from counterfoil.demo.operation import PATIENCE_SECONDS
from counterfoil.gateway.operations import OPERATIONS
from tests.robustness.cast import HOLDER, KINDS, Cast

# With no token, or a withdrawn one, every answer is `unauthenticated`.
TABLE = """
                          stranger proposer principal approver undoer   auditor  subscriber admin
actions.propose           no-proxy ok       ok        no-proxy no-proxy no-proxy no-proxy   no-proxy
actions.cancel_key        no-proxy ok       ok        no-proxy no-proxy no-proxy no-proxy   no-proxy
actions.search            empty    ok       ok        ok       empty    ok       empty      ok
actions.get               absent   ok       ok        ok       absent   ok       absent     ok
actions.evidence          absent   ok       ok        ok       absent   ok       absent     ok
previewing.preview        absent   no       no        ok       absent   no       absent     no
actions.approve           absent   no       no        ok       absent   no       absent     no
actions.reject            absent   no       no        ok       absent   no       absent     no
actions.cancel            absent   ok       ok        ok       absent   no       absent     ok
actions.reconcile         absent   ok       ok        ok       absent   no       absent     ok
actions.release           absent   no       no        no       absent   no       absent     ok
actions.undo              absent   no       no        no       ok       no       absent     no
holding.claim             absent   ok       no        no       absent   no       absent     no
holding.keep_alive        absent   ok       no        no       absent   no       absent     no
holding.end               absent   ok       no        no       absent   no       absent     no
holding.question          absent   ok       no        no       absent   no       absent     no
holding.answer            absent   ok       no        no       absent   no       absent     no
runs.get                  absent   ok       ok        ok       absent   ok       absent     ok
runs.undo                 absent   left     left      left     ok       left     absent     left
authority.me              ok       ok       ok        ok       ok       ok       ok         ok
links.link                ok       ok       ok        ok       ok       ok       ok         ok
authority.actors          no       no       no        no       no       ok       no         ok
authority.policy          no       no       no        no       no       ok       no         ok
authority.add_actor       no       no       no        no       no       no       no         ok
authority.replace_token   no       no       no        no       no       no       no         ok
authority.withdraw_token  no       no       no        no       no       no       no         ok
authority.grant           no       no       no        no       no       no       no         ok
authority.delegate        no       no       no        no       no       no       no         ok
authority.revoke          no       no       no        no       no       no       no         ok
authority.apply_policy    no       no       no        no       no       no       no         ok
authority.resume          no       no       no        no       no       no       no         ok
proving.checkpoints       ok       ok       ok        ok       ok       ok       ok         ok
proving.export            absent   ok       ok        ok       absent   ok       absent     ok
proving.log               no       no       no        no       no       ok       no         ok
reviewing.coverage        empty    ok       ok        ok       empty    ok       empty      ok
reviewing.report          no       no       no        no       no       ok       no         ok
reviewing.review          no       no       no        no       no       ok       no         ok
reviewing.reviews         no       no       no        no       no       ok       no         ok
subscribing.outcomes      empty    ok       ok        ok       empty    ok       ok         ok
"""
WORDS = {"not_found": "absent", "forbidden": "no", "not_delegated": "no-proxy"}
COLUMNS, *ROWS = map(str.split, TABLE.strip().splitlines())
EXPECTED = {
    name: dict.fromkeys(KINDS[:2], "unauthenticated") | dict(zip(COLUMNS, row, strict=True)) for name, *row in ROWS
}
ROLES = '[roles.approver]\napproves = ["issue_credit", "own_pay"]\n[roles.undoer]\nundoes = ["issue_credit"]\n'


def about(action, body=None, **query):
    return action, body, query


def set_up(name, cast):
    """An action in the state that the operation needs, if it needs one, with the body and the query to send."""
    match name.partition(".")[2] if name.startswith(("actions", "holding", "authority")) else name:
        case "propose":
            return about(cast.proposer.propose(proposal := cast.proposal(amount=500)), proposal)
        case "cancel_key":
            return about(action := cast.pending(), {"key": action.key, "on_behalf_of": action.principal})
        case "search":
            return about(action := cast.executed(), key=action.key)
        case "get" | "evidence" | "undo" | "reconcile" | "proving.export":
            return about(cast.executed())
        case "approve":
            return about(action := cast.pending(), {"digest": action.digest})
        case "reject" | "cancel" | "previewing.preview":
            return about(cast.pending())
        case "release":
            return about(cast.unknown(), {"note": "Nobody can tell.", "reason": "no_status_query"})
        case "claim":
            return about(action := cast.unclaimed(), {"holder": HOLDER, "attempt": action.attempt})
        case "keep_alive":
            return about(cast.held(), {"holder": HOLDER})
        case "end":
            return about(cast.held(), {"holder": HOLDER, "outcome": "executed"})
        case "question":
            return about(cast.unknown())
        case "answer":
            question = cast.proposer.post(f"/v1/actions/{(action := cast.unknown()).id}/question")
            return about(action, {"question": question, "outcome": "executed", "reason": "it is there"})
        case "runs.get" | "runs.undo":
            return about(action := cast.executed(), name=action.key)
        case "add_actor":
            return about(None, {"name": cast.fresh()})
        case "replace_token" | "withdraw_token":
            return about(None, {"actor": cast.spare()})
        case "grant":
            return about(None, {"actor": cast.spare(), "role": "own"})
        case "delegate":
            return about(None, {"person": cast.principal.name, "agent": cast.spare()})
        case "revoke":
            return about(None, {"actor": cast.spare(), "role": "support"})
        case "apply_policy":
            return about(None, {"toml": cast.scene.ledger.config.read_text() + ROLES})
        case "resume":
            return about(None, {"note": "Nothing was lost."})
        case "proving.log":
            return about(None, partition=0, end=1)
        case "reviewing.coverage":
            return about(action := cast.unknown(), run=action.key)
        case "reviewing.report":
            cast.admin.post("/v1/revocations", {"actor": (actor := cast.spare()), "role": "support"})
            return about(None, actor=actor)
        case "reviewing.review":
            return about(action := cast.executed(), {"records": [{"id": action.id, "sequence": 1}]})
        case "subscribing.outcomes":
            now, action = cast.admin.get("/v1/outcomes", after="now")["cursor"], cast.executed()
            cast.admin.get("/v1/actions", key=action.key)  # returns when the feed has it too
            return about(action, after=now)
    return about(None)


def bearing(token):
    return {"authorization": f"Bearer {token}"} if token else {}


class Http:
    def __init__(self, cast):
        self.cast = cast

    def ask(self, kind, operation, action, body, query, stream):
        """The answer, or the first item of a stream."""
        headers = bearing(self.cast.token(kind)) | ({"accept": "text/event-stream"} if stream else {})
        request = {"json": body, "params": query, "headers": headers}
        with self.cast.admin.http.stream(operation.method, operation.path.format(id=action), **request) as response:
            if stream and response.is_success:
                return json.loads(next(line[5:] for line in response.iter_lines() if line.startswith("data:")))
            answer = json.loads(response.read())
        assert response.is_success or response.status_code == answer["status"]
        return answer


class Sockets:
    """Each is opened while its token still stands."""

    def __init__(self, cast, stack):
        self.url, self.numbers = f"ws://127.0.0.1:{cast.scene.ledger.port}/v1/socket", count()
        self.open = {kind: stack.enter_context(self.connect(cast.token(kind))) for kind in KINDS[1:]}

    def connect(self, token):
        return connect(self.url, additional_headers=bearing(token), proxy=None, max_queue=None)

    def ask(self, kind, operation, action, body, query, stream):
        if kind == "nobody":
            with pytest.raises(InvalidStatus) as refusal, self.connect(None):
                pass
            return json.loads(refusal.value.response.body)
        socket, number = self.open[kind], next(self.numbers)
        line = {"op": operation.name, "action": action, "body": body, "query": urlencode(query), "stream": stream}
        socket.send(json.dumps({"id": number} | line))
        while True:
            for answer in map(json.loads, socket.recv(PATIENCE_SECONDS).splitlines()):
                if answer.pop("id") == number:
                    socket.send(json.dumps({"id": number, "op": "leave"}))
                    return answer.popitem()[1]


@pytest.fixture(scope="module")
def ways(module_scene):
    module_scene.admin.post("/v1/policy", {"toml": module_scene.ledger.config.read_text() + ROLES})
    cast = Cast(module_scene, "approver", "undoer")
    with ExitStack() as stack:
        sockets = Sockets(cast, stack)
        cast.withdraw()
        yield cast, {"http": Http(cast), "socket": sockets}


def word_for(answer, action):
    shown = action is None or action.id in json.dumps(answer)
    if "remedy" in answer and "title" in answer:
        assert answer["action"] is None
        return WORDS.get(answer["code"], answer["code"])
    if answer.get("not_undone"):
        return "left"
    return "ok" if shown or "began" in answer or "original" in answer else "empty"


def test_the_table_has_every_operation():
    assert sorted(EXPECTED) == sorted(operation.name for operation in OPERATIONS)


@pytest.mark.xdist_group("access")
@pytest.mark.parametrize("way", ["http", "socket"])
@pytest.mark.parametrize(
    ("operation", "stream"),
    [pytest.param(each, False, id=each.name) for each in OPERATIONS]
    + [pytest.param(each, True, id=f"{each.name}-stream") for each in OPERATIONS if each.stream],
)
def test_each_actor_gets_what_the_table_says_and_a_refusal_changes_nothing(ways, way, operation, stream):
    (cast, by), expected, got = ways, EXPECTED[operation.name], {}

    def ask(kind, action, body, query):
        if body and "holder" in body and kind != "proposer":
            body = body | {"holder": "the secret of another invocation"}
        got[kind] = word_for(by[way].ask(kind, operation, action.id if action else "", body, query, stream), action)

    def state(action):
        return cast.admin.look(action.id).sequence if action else cast.admin.get("/v1/actors")

    call = set_up(operation.name, cast)
    before = state(call[0])
    for kind in KINDS:
        if expected[kind] != "ok":
            ask(kind, *call)
    after = state(call[0])
    for kind in KINDS:
        if expected[kind] == "ok":
            ask(kind, *(call if operation.method == "GET" else set_up(operation.name, cast)))
    assert got == expected
    assert after == before


@pytest.mark.xdist_group("access")
def test_a_withdrawn_token_opens_no_socket(ways):
    cast, by = ways
    with pytest.raises(InvalidStatus, match="401"), by["socket"].connect(cast.withdrawn.token):
        pass


@pytest.mark.xdist_group("access")
def test_a_query_on_the_socket_may_hold_any_letter_as_it_is(ways):
    cast, by = ways
    action = cast.proposer.propose(cast.proposal() | {"key": "café"})
    with by["socket"].connect(cast.proposer.token) as socket:
        socket.send(json.dumps({"id": 1, "op": "actions.search", "query": "key=café"}))
        assert action.id in socket.recv(PATIENCE_SECONDS)
