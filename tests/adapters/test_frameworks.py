"""Each real framework with a scripted model, judged by the effects in a file and by what the model was told."""

import json
import signal
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import pytest
from pydantic import BaseModel

from counterfoil import AsyncClient, Client, current_action
from counterfoil.demo.operation import Reply
from counterfoil.demo.process import until
from tests.adapters.shared import Task, resumed_twice
from tests.support.programs import free_port

pytestmark = pytest.mark.xdist_group("embedded")
FINISHED, PAUSED, KILLED = 0, 3, -signal.SIGKILL


class Receipt(BaseModel):
    paid: int


def only(framework):
    return pytest.mark.parametrize("framework", [framework])


@pytest.fixture(params=["langchain", "openai_agents", "pydantic_ai"])
def framework(request):
    return request.param


@pytest.fixture(scope="module")
def worker():
    command, pipe = [sys.executable, "-m", "tests.adapters.worker"], subprocess.PIPE
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stdin=pipe, stdout=pipe, text=True) as worker:
        yield worker


@pytest.fixture
def elsewhere(worker, framework, scene):
    """Runs a task in a process of its own, and returns how that ended."""

    def elsewhere(task, governed=True):
        connection = [scene.ledger.url, scene.agent.token] if governed else None
        print(json.dumps([framework, connection, asdict(task)], default=str), file=worker.stdin, flush=True)
        return int(worker.stdout.readline())

    return elsewhere


def test_an_approval_pauses_the_run_and_another_process_resumes_it(run, elsewhere, agent, lead, actions, tmp_path):
    task = Task(tmp_path, "own_mail", [70])
    assert run(task, agent)
    assert elsewhere(task) == PAUSED, "to resume is not to approve"
    assert task.effects == []
    lead.approve(*actions(status="pending"), wait=0)
    assert elsewhere(task) == FINISHED
    assert task.effects == [70]
    assert ["paid" in each for each in task.told] == [True]


def test_a_rejection_reaches_the_model_as_advice(run, agent, lead, actions, tmp_path):
    task = Task(tmp_path, "own_mail", [70])
    assert run(task, agent)
    lead.reject(*actions(status="pending"))
    assert not run(task, agent)
    assert task.effects == []
    assert task.told[0].startswith("Stop: this was rejected")


def test_a_worker_killed_after_the_effect_does_not_repeat_it(run, elsewhere, agent, actions, tmp_path):
    task = Task(tmp_path, "own_hasty", [20])
    assert elsewhere(replace(task, trouble="killed")) == KILLED
    assert not run(task, agent, status={"own_hasty": lambda amount: amount in task.effects})
    assert task.effects == [20]
    assert task.told[0].startswith("Go on: this was executed")
    actions(1, outcome="executed")


@only("langchain")
def test_without_the_adapter_the_same_agent_repeats_the_effect(run, elsewhere, tmp_path):
    task = Task(tmp_path, "own_hasty", [20])
    assert elsewhere(replace(task, trouble="killed"), governed=False) == KILLED
    run(task, None)
    assert task.effects == [20, 20]


def test_a_model_that_plans_again_after_a_failure_is_stopped_as_a_twin(run, agent, tmp_path):
    task = Task(tmp_path, "own_pay", [20, 20], trouble="raises")
    assert not run(task, agent)
    assert task.effects == [20]
    assert task.told[0].startswith("Wait: this may have happened")
    assert "twin_unresolved" in task.told[1]
    assert "secret" not in str(task.told)


def test_a_model_that_repeats_a_success_waits_for_a_person(run, agent, tmp_path):
    task = Task(tmp_path, "own_pay", [20, 20])
    assert run(task, agent)
    assert task.effects == [20]


def test_c7_two_calls_with_one_call_id_are_two_actions(run, agent, actions, tmp_path_factory):
    for ticket in "ticket-7", "ticket-8":
        task = Task(tmp_path_factory.mktemp(ticket), "own_read", [20], call_id="call_0", ticket=ticket)
        run(task, agent)
        assert task.effects == [20]
    actions(2, outcome="executed")


@pytest.mark.parametrize("framework", ["langchain", "pydantic_ai"])  # OpenAI's SDK ends such a run itself
def test_c7_within_one_run(run, agent, actions, tmp_path):
    task = Task(tmp_path, "own_pay", [20, 45], call_id="call_0")
    run(task, agent)
    assert task.effects == [20, 45]
    assert ["45" in each for each in task.told] == [False, True]
    actions(2, outcome="executed")


def test_a_read_that_is_asked_again_is_read_again(run, agent, tmp_path):
    task = Task(tmp_path, "own_read", [1, 1])
    run(task, agent)
    assert task.effects == [1, 1]


def test_a_replay_gives_the_model_the_same_result(run, agent, lead, actions, tmp_path):
    first, second = resumed_twice(run, agent, lead, actions, tmp_path)
    assert (first.effects, second.effects) == ([70], [])
    assert first.told == second.told
    assert "paid" in second.told[0]


@only("langchain")
def test_a_command_is_replayed(run, agent, lead, actions, tmp_path):
    from langchain.messages import ToolMessage
    from langchain.tools import ToolRuntime
    from langgraph.types import Command

    def mail(amount: int, runtime: ToolRuntime):
        sent.append(amount)
        return Command(update={"messages": [ToolMessage("Sent", tool_call_id=runtime.tool_call_id)]})

    sent = []
    first, second = resumed_twice(run, agent, lead, actions, tmp_path, function=mail)
    assert (sent, first.told, second.told) == ([70], ["Sent"], ["Sent"])


@only("langchain")
def test_an_async_graph_pauses_and_resumes(framework, scene, lead, actions, tmp_path):
    from tests.adapters.in_langchain import run_async

    task, agent = Task(tmp_path, "own_mail", [70]), AsyncClient(scene.ledger.url, scene.agent.token)
    [asked] = run_async(task, agent)
    assert (asked.value["payload"], task.effects) == ({"amount": 70}, [])
    lead.approve(asked.value["id"], digest=asked.value["digest"], wait=0)
    assert not run_async(task, agent)
    assert task.effects == [70]


@only("pydantic_ai")
@pytest.mark.parametrize(("harmless", "tries"), [(False, [20]), (True, [20, 20])])
def test_model_retry_allows_another_try_only_as_no_effect(run, agent, tmp_path, harmless, tries):
    from pydantic_ai import ModelRetry

    def pay(amount: int):
        tried.append(amount)
        if len(tried) == 1:
            raise ModelRetry("The bank is busy")

    task, tried = Task(tmp_path, "own_pay", [20, 20]), []
    run(task, agent, function=pay, no_effect=(ModelRetry,) * harmless)
    assert tried == tries
    assert "The bank is busy" in str(task.told)


def test_arguments_that_do_not_fit_leave_nothing_unknown(run, agent, actions, tmp_path):
    task = Task(tmp_path, "own_pay", ["many", 20])
    run(task, agent)
    assert task.effects == [20]
    actions(1, outcome="executed")
    actions(0, outcome="unknown")


def test_an_exception_in_no_effect_is_left_to_the_framework(framework, run, agent, actions, tmp_path):
    task = Task(tmp_path, "own_pay", [20], trouble="declined")
    if framework == "openai_agents":
        run(task, agent, no_effect=(PermissionError,))
        assert task.told[0].startswith("An error occurred")
    else:
        with pytest.raises(PermissionError):
            run(task, agent, no_effect=(PermissionError,))
    actions(1, outcome="not_executed")


def test_a_tool_that_is_not_granted_runs_only_if_it_is_skipped(run, agent, tmp_path_factory):
    refused, skipped = (Task(tmp_path_factory.mktemp("task"), "stray", [20]) for _ in range(2))
    run(refused, agent)
    run(skipped, agent, skip=["stray"])
    assert (refused.effects, skipped.effects) == ([], [20])
    assert refused.told[0].startswith("Stop: this was refused")


def test_with_no_ledger_nothing_runs(run, tmp_path):
    task = Task(tmp_path, "own_pay", [20])
    with Client(f"http://127.0.0.1:{free_port()}", "token", patience=0) as nowhere:
        run(task, nowhere)
    assert task.effects == []
    assert task.told[0].startswith("Wait: the ledger could not answer")


@only("openai_agents")
@pytest.mark.parametrize(
    ("setting", "named"), [({"needs_approval": True}, "auto_approve"), ({"output_type": Receipt}, "output schema")]
)
def test_a_tool_that_cannot_be_governed_is_turned_down_at_once(framework, agent, setting, named):
    from agents import function_tool

    from counterfoil.adapters.openai_agents import governed

    with pytest.raises(TypeError, match=named):
        governed([function_tool(lambda: None, name_override="pay", **setting)], agent, run_id=str)


@only("langchain")
def test_a_graph_of_ones_own_retries_its_tool_node_without_a_second_effect(framework, agent, tmp_path):
    from langchain.messages import AIMessage
    from langchain.tools import tool
    from langgraph.graph import MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode
    from langgraph.types import RetryPolicy

    from counterfoil.adapters.langchain import Governed

    def fails_once(request, handler):
        results.append(Governed(agent).wrap_tool_call(request, handler))
        if len(results) == 1:
            raise ConnectionError
        return results[-1]

    task, results = Task(tmp_path, "own_pay", [20]), []
    node = ToolNode([tool("own_pay", description="Pays.")(task.act)], wrap_tool_call=fails_once)
    graph = StateGraph(MessagesState).add_node("tools", node, retry_policy=RetryPolicy(0, jitter=False))
    asks = AIMessage("", tool_calls=[{"name": "own_pay", "args": {"amount": 20}, "id": "call_0"}])
    graph.set_entry_point("tools").compile().invoke({"messages": [asks]})
    assert task.effects == [20]
    assert results[0].content == results[1].content


@pytest.fixture
def refusing(shop, monkeypatch):
    """The calls that the shop gets from now on. It answers each with a code."""

    def refusing(code):
        calls = []
        monkeypatch.setattr(shop, "_call", lambda _, request, __: calls.append(request) or Reply(code))
        return calls

    return refusing


@pytest.mark.parametrize(("tool", "code"), [("issue_credit", 429), ("read_account", 500)])
def test_one_call_of_the_model_is_sent_once(run, agent, scene, refusing, tmp_path, tool, code):
    def unused(amount: int, account: str): ...

    task, calls = Task(tmp_path, tool, [20], more={"account": scene.account}), refusing(code)
    assert not run(task, agent, function=unused)
    assert len(calls) == 1
    assert str(code) in task.told[0]


def test_an_approved_call_that_the_target_turns_down_reaches_the_model(run, agent, lead, actions, refusing, tmp_path):
    task, calls = Task(tmp_path, "send_email", [70]), refusing(400)
    assert run(task, agent)
    lead.approve(*actions(status="pending"), wait=0)
    assert not run(task, agent)
    assert task.told[0].startswith("Go on: this did not happen")
    assert (len(calls), agent.get(*actions()).attempt) == (1, 1)


def test_what_a_read_returned_stays_out_of_the_log(run, agent, actions, tmp_path):
    task = Task(tmp_path, "own_read", [20])
    run(task, agent)
    assert "paid" in task.told[0]
    assert "paid" not in str(agent.get(*actions(outcome="executed")).receipt)


@only("openai_agents")
def test_a_read_that_is_replayed_is_read_again_under_a_claim(run, agent, actions, tmp_path):
    task = Task(tmp_path, "own_read", [20])
    for _ in range(3):
        run(task, agent)
    assert "'nth': 3" in task.told[0]
    actions(3, outcome="executed")


def test_a_function_can_pass_on_the_id_of_its_action(run, agent, actions, tmp_path):
    def pay(amount: int):
        return current_action().id

    task = Task(tmp_path, "own_pay", [20])
    run(task, agent, function=pay)
    assert task.told == [actions()[0].id]


def test_an_agent_acts_on_behalf_of_a_person(run, agent, scene, lead, tmp_path):
    person = scene.add("customer", "person", "own")
    scene.admin.post("/v1/delegations", {"person": person.name, "agent": scene.agent.name})
    task = Task(tmp_path, "own_mail", [70])
    assert run(task, agent, on_behalf_of=lambda _: person.name)
    lead.approve(*until(lambda: lead.actions(principal=person.name).items), wait=0)
    assert not run(task, agent, on_behalf_of=lambda _: person.name)
    assert task.effects == [70]
