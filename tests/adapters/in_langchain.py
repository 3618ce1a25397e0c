import asyncio

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command

from counterfoil.adapters.langchain import Governed

THREAD = {"configurable": {"thread_id": "ticket-7"}}
START = {"messages": [("user", "Go")]}


def build(task, ledger, saver, function=None, before=(), after=(), **options):
    class Model(GenericFakeChatModel):
        def bind_tools(self, tools, **_):
            return self

        def _generate(self, messages, *_, **__):
            call = task.next_call([each.content for each in messages if each.type == "tool"])
            calls = [{"name": task.tool, "args": call[0], "id": call[1]}] if call else []
            return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])

    tool = StructuredTool.from_function(function or task.act, name=task.tool, description="Pays.")
    middleware = [*before, Governed(ledger, **options), *after] if ledger else []
    return create_agent(Model(messages=iter([])), [tool], middleware=middleware, checkpointer=saver)


def run(task, ledger, **options):
    """Whether it paused."""
    with SqliteSaver.from_conn_string(str(task.folder / "state")) as saver:
        agent = build(task, ledger, saver, **options)
        state = agent.get_state(THREAD)
        given = None if state.next else START
        return "__interrupt__" in agent.invoke(given, THREAD, durability="sync")


def run_async(task, ledger, **options):
    async def go():
        async with AsyncSqliteSaver.from_conn_string(str(task.folder / "state")) as saver:
            agent = build(task, ledger, saver, **options)
            given = Command(resume=True) if (await agent.aget_state(THREAD)).interrupts else START
            return (await agent.ainvoke(given, THREAD)).get("__interrupt__")

    return asyncio.run(go())
