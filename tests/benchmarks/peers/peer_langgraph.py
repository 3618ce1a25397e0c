"""LangGraph: a one-node graph with durability="sync", called in process, one thread per action."""

import asyncio
from contextlib import AsyncExitStack
from typing import Any, TypedDict

import uvloop
from common import OPTIONS, Caller, Json, action, post, serve
from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START, StateGraph
from stack import Stack


class State(TypedDict, total=False):
    payload: Json
    result: Json


async def step(state: State) -> State:
    return {"result": await post(state["payload"])}


def thread(key: str) -> RunnableConfig:
    return {"configurable": {"thread_id": key}}


class GraphCaller(Caller):
    def __init__(self, saver: Any) -> None:
        super().__init__()
        graph = StateGraph(State).add_node("step", step).add_edge(START, "step").add_edge("step", END)
        self.graph: Any = graph.compile(checkpointer=saver)

    async def act(self, key: str, mode: str = "ok") -> Any:
        return await self.graph.ainvoke({"payload": action(key, mode)}, thread(key), durability="sync")

    async def recover(self, key: str) -> None:
        """The library does not recover by itself: the application resumes each thread."""
        self.tasks[key] = asyncio.create_task(self.graph.ainvoke(None, thread(key), durability="sync"))

    async def status(self, key: str) -> tuple[bool, str]:
        state = await self.graph.aget_state(thread(key))
        errors = [task.error for task in state.tasks]
        return self.tasks[key].done(), f"next={state.next} result={state.values.get('result')} errors={errors}"

    async def cancel(self, key: str) -> None:
        """Cancels the asyncio task; no durable cancel is involved."""
        self.tasks[key].cancel()


class Peer(Stack):
    script = "peer_langgraph.py"

    async def start_servers(self) -> None:
        if self.options.get("store") == "postgres":
            await self.start_postgres()


async def main() -> None:
    saver: Any
    async with AsyncExitStack() as stack:
        if "postgres" in OPTIONS:
            from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

            saver = await stack.enter_async_context(AsyncPostgresSaver.from_conn_string(OPTIONS["postgres"]))
        else:
            from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

            saver = await stack.enter_async_context(AsyncSqliteSaver.from_conn_string("checkpoints.db"))
            await saver.conn.execute("pragma synchronous=FULL")
        await saver.setup()
        await serve(GraphCaller(saver))


if __name__ == "__main__":
    uvloop.run(main())
