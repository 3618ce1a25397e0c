"""DBOS on PostgreSQL: an async workflow with one async step, called in process."""

from typing import Any

import uvloop
from common import OPTIONS, Caller, Json, action, post, serve
from dbos import DBOS, SetWorkflowID
from stack import Stack


@DBOS.step()
async def step(payload: Json) -> Json:
    return await post(payload)


@DBOS.workflow()
async def workflow(payload: Json) -> Json:
    return await step(payload)


class DbosCaller(Caller):
    async def act(self, key: str, mode: str = "ok") -> Any:
        with SetWorkflowID(key):
            return await workflow(action(key, mode))

    async def status(self, key: str) -> tuple[bool, str]:
        found = await DBOS.get_workflow_status_async(key)
        assert found
        steps = [repr(s["error"] or s["output"]) for s in await DBOS.list_workflow_steps_async(key)]
        text = f"{found.status} recovery_attempts={found.recovery_attempts} steps=[{', '.join(steps)}]"
        return found.status not in ("PENDING", "ENQUEUED"), text

    async def cancel(self, key: str) -> None:
        await DBOS.cancel_workflow_async(key)


class Peer(Stack):
    script = "peer_dbos.py"

    async def start_servers(self) -> None:
        await self.start_postgres()


async def main() -> None:
    DBOS(
        config={
            "name": "peer",
            "executor_id": f"worker-{OPTIONS['index']}",
            "system_database_url": OPTIONS["postgres"],
            "sys_db_pool_size": OPTIONS.get("pool", 20),
            "db_engine_kwargs": {"pool_pre_ping": OPTIONS.get("pre_ping", True)},
            "enable_otlp": False,
            "log_level": "WARNING",
        }
    )
    DBOS.launch()
    await serve(DbosCaller())


if __name__ == "__main__":
    uvloop.run(main())
