"""Temporal's development server on a SQLite file; client and worker share a process for eager start."""

import signal
from datetime import timedelta
from typing import Any

import uvloop
from common import OPTIONS, Caller, Json, action, post, serve
from stack import Stack, free_port, listening
from temporalio import activity, workflow
from temporalio.api.enums.v1 import EventType
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import RetryPolicy, WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

TIMEOUT = timedelta(seconds=10)  # Temporal requires one and has no default
RETRY = RetryPolicy(maximum_attempts=OPTIONS["max_attempts"]) if "max_attempts" in OPTIONS else None
RPS_LIMITS = ("frontend.rps", "frontend.namespaceRPS", "history.rps", "matching.rps")
TUNING = (
    "system.enableActivityEagerExecution=true",
    "history.transferProcessorMaxPollRPS=10000",
    "matching.numTaskqueueReadPartitions=1",
    "matching.numTaskqueueWritePartitions=1",
    *(f"{limit}=100000" for limit in RPS_LIMITS),
)


@activity.defn
async def step(payload: Json) -> Json:
    return await post(payload)


@workflow.defn
class Action:
    @workflow.run
    async def run(self, payload: Json) -> Json:
        if OPTIONS.get("local"):
            return await workflow.execute_local_activity(
                step, payload, start_to_close_timeout=TIMEOUT, retry_policy=RETRY
            )
        return await workflow.execute_activity(step, payload, start_to_close_timeout=TIMEOUT, retry_policy=RETRY)


class TemporalCaller(Caller):
    def __init__(self, client: Client) -> None:
        super().__init__()
        self.client = client

    async def act(self, key: str, mode: str = "ok") -> Any:
        try:
            return await self.client.execute_workflow(
                Action.run,
                action(key, mode),
                id=key,
                task_queue="actions",
                request_eager_start=OPTIONS.get("eager", True),
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                id_conflict_policy=WorkflowIDConflictPolicy.FAIL,
            )
        except WorkflowAlreadyStartedError:
            return await self.client.get_workflow_handle(key).result()

    async def status(self, key: str) -> tuple[bool, str]:
        handle = self.client.get_workflow_handle(key)
        status = (await handle.describe()).status
        assert status
        notes = []
        async for event in handle.fetch_history_events():
            name = EventType.Name(event.event_type).removeprefix("EVENT_TYPE_")
            if name == "ACTIVITY_TASK_STARTED":
                started = event.activity_task_started_event_attributes
                notes.append(f"attempt={started.attempt} last_failure={started.last_failure.message!r}")
            elif name.startswith("ACTIVITY") and name != "ACTIVITY_TASK_SCHEDULED":
                notes.append(name)
        return status != WorkflowExecutionStatus.RUNNING, " ".join([status.name, *notes])

    async def cancel(self, key: str) -> None:
        await self.client.get_workflow_handle(key).cancel()


class Peer(Stack):
    script = "peer_temporal.py"

    async def start_servers(self) -> None:
        port = self.options["temporal"] = free_port()
        argv = f"temporal server start-dev --headless --ip 127.0.0.1 --port {port} --db-filename temporal.db".split()
        for pragma in (f"journal_mode={self.options.get('journal', 'WAL')}", "synchronous=FULL"):
            argv += ["--sqlite-pragma", pragma]
        for value in ("frontend.enableServerVersionCheck=false", *(TUNING if self.options.get("tuned", 1) else ())):
            argv += ["--dynamic-config-value", value]
        self.servers.append((self.spawn(argv), signal.SIGKILL))
        await listening(port)


async def main() -> None:
    client = await Client.connect(f"127.0.0.1:{OPTIONS['temporal']}")
    async with Worker(
        client,
        task_queue="actions",
        workflows=[Action],
        activities=[step],
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_concurrent_workflow_tasks=1000,
        max_concurrent_activities=1000,
        max_concurrent_local_activities=1000,
    ):
        await serve(TemporalCaller(client))


if __name__ == "__main__":
    uvloop.run(main())
