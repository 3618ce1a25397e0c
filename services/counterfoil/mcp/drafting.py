"""A first policy for a server. What the server says of its tools goes in comments, and never sets a class."""

import json
import re

from mcp import MCPError
from mcp.types import Tool

from counterfoil.errors import SetupError
from counterfoil.mcp.child import started, tools_of

NAME = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
HEAD = """\
# Every call waits for a person, until you lower its tool's class. Take out the tools that the agent does not need.

[roles.agent]
tools = {0}

[roles.approver]
approves = {0}
"""


async def draft_for(command: list[str]) -> str:
    async with started(command) as child:
        try:
            return draft(await tools_of(child))
        except MCPError as error:
            failure = f"{command[0]} did not list its tools: {error}"
    raise SetupError(failure)


def draft(tools: list[Tool]) -> str:
    named = {tool.name: tool for tool in tools if NAME.fullmatch(tool.name)}
    parts = [HEAD.format(json.dumps(list(named), indent=4))]
    parts += [f'[tools."{name}"]\nclass = "irreversible"{_hint(tool)}\n' for name, tool in named.items()]
    parts += [f"# Left out for its name: {json.dumps(tool.name)}\n" for tool in tools if tool.name not in named]
    return "\n".join(parts)


def _hint(tool: Tool) -> str:
    if tool.annotations and tool.annotations.read_only_hint:
        return '  # The server says that it only reads. If that is so: "read".'
    if tool.annotations and tool.annotations.idempotent_hint:
        return "  # The server says that it writes, and that a repeat changes nothing more."
    return ""
