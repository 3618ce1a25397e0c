"""LangChain's other middleware, its richer results, and graphs of one's own."""

import re

import pytest
from langchain.agents.middleware import ToolRetryMiddleware
from langchain.messages import AIMessage, ToolMessage
from langchain.tools import ToolRuntime, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, Send, interrupt

from counterfoil.adapters.langchain import Governed
from tests.adapters.in_langchain import START, THREAD, build, run, run_async
from tests.adapters.shared import Task

pytestmark = pytest.mark.xdist_group("embedded")


def asks(*calls, id="call"):
    listed = [{"name": name, "args": {"amount": amount}, "id": f"{id}_{n}"} for n, (name, amount) in enumerate(calls)]
    return AIMessage("", tool_calls=listed)


def tool_node(ledger, functions, **options):
    tools = [tool(name, description="Pays.")(function) for name, function in functions.items()]
    return ToolNode(tools, wrap_tool_call=Governed(ledger, **options).wrap_tool_call)


def graph_of(node):
    return StateGraph(MessagesState).add_node("only", node).set_entry_point("only").compile(InMemorySaver())


@pytest.mark.parametrize("run", [run, run_async])
def test_middleware_may_not_run_inside_the_claim(run, agent, tmp_path):
    task = Task(tmp_path, "own_pay", [20], trouble="raises")
    with pytest.raises(TypeError, match="last"):
        run(task, agent, after=[ToolRetryMiddleware(initial_delay=0)])
    assert task.effects == []


def test_middleware_that_retries_from_outside_repeats_nothing(agent, tmp_path):
    task = Task(tmp_path, "own_pay", [20], trouble="raises")
    run(task, agent, before=[ToolRetryMiddleware(initial_delay=0)])
    assert task.effects == [20]


def test_two_calls_that_wait_resume_one_by_one(agent, lead, tmp_path):
    task = Task(tmp_path, "own_mail", [])
    graph = build(task, agent, InMemorySaver(), before=[ToolRetryMiddleware(initial_delay=0)])
    graph.update_state(THREAD, {"messages": [asks(("own_mail", 1), ("own_mail", 2))]}, as_node="model")
    for asked in graph.invoke(None, THREAD)["__interrupt__"]:
        lead.approve(asked.value["id"], digest=asked.value["digest"], wait=0)
        waiting = graph.invoke(None, THREAD).get("__interrupt__", [])
        assert len(waiting) + len(task.effects) == 2
    assert sorted(task.effects) == [1, 2]


def test_a_call_whose_key_has_changed_is_stopped_as_a_twin(agent, lead, actions, tmp_path):
    task = Task(tmp_path, "own_mail", [70])
    graph = build(task, agent, InMemorySaver())
    graph.invoke(START, THREAD)
    lead.approve(*actions(status="pending"), wait=0)
    graph.update_state(THREAD, {"messages": []}, as_node="model")
    graph.invoke(None, THREAD)
    assert task.effects == [] and "twin_unresolved" in task.told[0]


def test_a_resume_with_no_value_answers_no_other_interrupt(agent, lead, actions, tmp_path):
    def careful(amount: int):
        answers.append(interrupt("May I?"))

    task, answers = Task(tmp_path, "own_mail", []), []
    graph = graph_of(tool_node(agent, {"own_mail": task.act, "careful": careful}, skip=["careful"]))
    graph.invoke({"messages": [asks(("own_mail", 1), ("own_mail", 2), ("careful", 3))]}, THREAD)
    for action in actions(2, status="pending"):
        lead.approve(action, wait=0)
    [left] = graph.invoke(None, THREAD)["__interrupt__"]
    assert (left.value, answers, sorted(task.effects)) == ("May I?", [], [1, 2])


@pytest.mark.parametrize("keeps_history", [True, False])
def test_a_loop_in_one_node_asks_again_as_a_twin_and_can_resume(agent, lead, actions, tmp_path, keeps_history):
    def loop(state):
        messages = []
        for _ in range(2):
            messages = [*messages * keeps_history, asks(("own_pay", 20))]
            messages += tools.invoke({"messages": messages})["messages"]
        return {"messages": messages}

    task = Task(tmp_path, "own_pay", [])
    tools, graph = tool_node(agent, {"own_pay": task.act}), graph_of(loop)
    assert "__interrupt__" in graph.invoke({"messages": []}, THREAD)
    lead.approve(*actions(status="pending"), wait=0)
    assert '"nth": 2' in graph.invoke(None, THREAD)["messages"][-1].content.replace("'", '"')
    assert task.effects == [20, 20]


def test_identical_calls_in_one_response_are_one_action(agent, tmp_path):
    task = Task(tmp_path, "own_pay", [])
    graph = graph_of(tool_node(agent, {"own_pay": task.act}))
    assert "__interrupt__" not in graph.invoke({"messages": [asks(("own_pay", 20), ("own_pay", 20))]}, THREAD)
    assert task.effects == [20]


RESULTS = {
    "list": lambda message: [Command(update={"note": "paid"}), message],
    "send": lambda message: Command(update={"messages": [message]}, goto=Send("next", {"messages": [message]})),
    "parent": lambda message: Command(graph=Command.PARENT, update={"messages": [message]}),
    "handoff": lambda message: Command(graph=Command.PARENT, goto=[Send("next", {"messages": [message]})]),
}


@pytest.mark.parametrize("shape", RESULTS)
def test_a_replay_has_the_shape_of_the_result_and_answers_the_call_at_hand(agent, shape):
    def pay(amount: int, runtime: ToolRuntime):
        paid.append(amount)
        return result(runtime.tool_call_id)

    def result(id):
        return RESULTS[shape](ToolMessage("Paid", name="own_pay", tool_call_id=id))

    def node(state):
        given.append(tools.invoke({"messages": [asks(("own_pay", 20), id=str(len(given)))]}))
        if len(given) == 1:
            interrupt("Run this node again")

    paid, given = [], []
    tools, graph = tool_node(agent, {"own_pay": pay}), graph_of(node)
    graph.invoke({"messages": []}, THREAD)
    graph.invoke(None, THREAD)
    assert paid == [20]
    first, second = (re.sub("lc_[-0-9a-f]+", "", repr(each)) for each in given)  # a message gets a new id
    assert second == first.replace("0_0", "1_0")


@pytest.mark.parametrize("shape", ["list", "send"])
def test_an_error_inside_a_result_leaves_the_outcome_unknown(agent, actions, tmp_path, shape):
    def pay(amount: int, runtime: ToolRuntime):
        return RESULTS[shape](ToolMessage("The bank hung up", tool_call_id=runtime.tool_call_id, status="error"))

    task = Task(tmp_path, "own_pay", [20])
    run(task, agent, function=pay)
    assert task.told[0].startswith("Wait: this may have happened") and "The bank hung up" in task.told[0]
    assert agent.get(*actions()).outcome == "unknown"
