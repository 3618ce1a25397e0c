import asyncio

from agents import Agent, Runner, RunState, function_tool
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

from counterfoil.adapters.openai_agents import governed, resumable


def run(task, ledger, function=None, tools=None, **options):
    """Whether it paused. After a kill there is no state, so the run begins again under its id."""

    def respond(request):
        call = task.next_call([item["output"] for item in request.input if item.get("type") == "function_call_output"])
        return [function_call(task.tool, call[0], call_id=call[1]) if call else assistant_message("Done")]

    async def go():
        given = await resumable(await RunState.from_string(agent, saved.read_text())) if saved.exists() else "Go"
        result = await Runner.run(agent, given, context={"ticket": task.ticket})
        if result.interruptions:
            saved.write_text(result.to_state().to_string())
        return bool(result.interruptions)

    tools = tools or [function_tool(function or task.act, name_override=task.tool)]
    tools = governed(tools, ledger, run_id=lambda context: context["ticket"], **options)
    agent = Agent("payer", model=ScriptedModel([ModelStep.respond(respond)] * 5), tools=tools)
    saved = task.folder / "state"
    return asyncio.run(go())
