"""The official client, the proxy, and a server behind it."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.types import Tool

from counterfoil.demo.process import COUNTERFOIL, until
from counterfoil.mcp.drafting import draft
from counterfoil_events.policy import parse_policy

pytestmark = pytest.mark.xdist_group("mcp")
SLOW = [sys.executable, str(Path(__file__).with_name("slow_server.py"))]


def proxy(ledger, token, *arguments, **options):
    env = {"COUNTERFOIL_URL": ledger.url, "COUNTERFOIL_TOKEN": token, "SERVERS_OWN": "1"}
    args = [*COUNTERFOIL[1:], "mcp", *map(str, arguments)]
    return Client(StdioServerParameters(command=sys.executable, args=args, env=env), **options)


def said(result):
    return " ".join(part.text for part in result.content)


def soon(look):
    return asyncio.to_thread(until, look)


def about(ledger, path):
    return [action for action in ledger.person.actions().items if action.payload.get("path") == str(path)]


def test_a_read_runs_a_write_waits_and_the_rest_is_not_there(governor, filesystem, tmp_path):
    (note := tmp_path / "note").write_text("first")
    read, write = {"path": str(note)}, {"path": str(note), "content": "second"}

    async def story():
        async with proxy(governor, governor.token("agent"), "--", *filesystem, tmp_path) as host:
            listed = {tool.name for tool in (await host.list_tools()).tools}
            assert listed == {"read_text_file", "write_file", "edit_file"}
            moved = await host.call_tool("move_file", {"source": str(note), "destination": f"{note}.moved"})
            assert moved.is_error and "not_granted" in said(moved)
            assert said(await host.call_tool("read_text_file", read)) == "first"
            assert "ENOENT" in said(await host.call_tool("read_text_file", {"path": f"{note}.moved"}))

            writing = asyncio.create_task(host.call_tool("write_file", write))
            await soon(governor.pending)
            assert note.read_text() == "first"
            governor.approve()
            assert not (await writing).is_error
            assert said(await host.call_tool("read_text_file", read)) == "second"
            assert [(each.outcome, bool(each.receipt)) for each in about(governor, note)] == [
                ("executed", False),
                ("executed", True),
                ("executed", False),
            ]

            writing = asyncio.create_task(host.call_tool("write_file", write | {"content": "third"}))
            [waiting] = await soon(governor.pending)
            writing.cancel()
            await soon(lambda: governor.person.get(waiting).status == "withdrawn")

    asyncio.run(story())
    assert note.read_text() == "second"


def test_a_write_is_resumed_by_another_proxy_and_an_error_is_unknown(governor, filesystem, tmp_path):
    token, note = governor.token("agent"), tmp_path / "folder" / "note"
    write, arguments = {"path": str(note), "content": "text"}, ["--wait", 0, "--", *filesystem, tmp_path]

    async def story():
        async with proxy(governor, token, *arguments, mode="legacy") as host:
            assert "a person must approve" in said(await host.call_tool("write_file", write))
            governor.person.reject(*governor.pending())
            assert "rejected" in said(await host.call_tool("write_file", write))
            assert "a person must approve" in said(await host.call_tool("write_file", write))
        approved = governor.approve()
        async with proxy(governor, token, *arguments) as host:
            failed = said(await host.call_tool("write_file", write))
            assert "ENOENT" in failed and "may have happened" in failed
            assert governor.person.get(approved).outcome == "unknown"
            note.parent.mkdir()
            assert approved.id in said(await host.call_tool("write_file", write))

            governor.client("admin", kind="person").release(approved, note="no file was made", reason="no_status_query")
            assert "a person must approve" in said(await host.call_tool("write_file", write))
            assert not note.exists()
            governor.approve()
            assert not (await host.call_tool("write_file", write)).is_error

    asyncio.run(story())
    assert note.read_text() == "text"


def test_a_killed_proxy_repeats_nothing(governor, filesystem, tmp_path):
    """The server's answer to the edit is held back, so the proxy dies between the effect and its report."""
    (note := tmp_path / "note").write_text("x")
    token, pid = governor.token("agent"), tmp_path / "pid"
    edit = {"path": str(note), "edits": [{"oldText": "x", "newText": "xx"}]}
    muted = ["sh", "-c", 'echo $PPID > "$0"; "$@" | grep --line-buffered -v "Index: "', pid, *filesystem, tmp_path]

    async def story():
        async with proxy(governor, token, "--", *muted) as host:
            editing = asyncio.create_task(host.call_tool("edit_file", edit))
            await soon(governor.pending)
            approved = governor.approve()
            await soon(lambda: note.read_text() == "xx")
            os.kill(int(pid.read_text()), signal.SIGKILL)
            with pytest.raises(MCPError):
                await editing
        async with proxy(governor, token, "--", *filesystem, tmp_path) as host:
            again = await host.call_tool("edit_file", edit)
            assert again.is_error and approved.id in said(again) and "may have happened" in said(again)

    asyncio.run(story())
    assert note.read_text() == "xx"


def test_a_cancelled_call_is_heard_out_a_dying_server_is_unknown_and_it_gets_no_token(governor, tmp_path):
    facts, file = tmp_path / "facts", tmp_path / "file"

    async def story():
        async with proxy(governor, governor.token("agent"), "--", *SLOW, facts) as host:
            calling = asyncio.create_task(host.call_tool("append", {"path": str(file)}))
            await soon(file.exists)
            calling.cancel()
            [action] = await soon(lambda: [each for each in about(governor, file) if each.cancel])
            Path(f"{file}.go").touch()
            await soon(lambda: governor.person.get(action).outcome == "executed")

            died = await host.call_tool("append", {"path": f"{file}.2", "die": True})
            assert died.is_error and "may have happened" in said(died)
            with pytest.raises(MCPError):
                await host.call_tool("append", {"path": f"{file}.3"})
            assert about(governor, f"{file}.3") == []

    asyncio.run(story())
    env = json.loads(facts.read_text())
    assert "SERVERS_OWN" in env and not [name for name in env if name.startswith("COUNTERFOIL_")]
    assert file.read_text() == "effect\n"


def run(*arguments, **env):
    ours = {name: value for name, value in os.environ.items() if not name.startswith("COUNTERFOIL_")}
    command = [*COUNTERFOIL, "mcp", *arguments]
    return subprocess.run(command, env=ours | env, input="", capture_output=True, text=True, timeout=30)


def test_it_never_takes_the_local_admins_token(governor, tmp_path):
    (tmp_path / "admin.token").write_text(governor.token("admin"))
    (tmp_path / "url").write_text(governor.url)
    ended = run("--", *SLOW, tmp_path / "facts", COUNTERFOIL_DATA=str(tmp_path))
    assert ended.returncode == 1 and "COUNTERFOIL_TOKEN" in ended.stderr
    assert not (tmp_path / "facts").exists()


def test_a_command_that_is_no_server_says_so():
    ended = run("--draft", "--", "true")
    assert ended.returncode == 1 and "true did not start as an MCP server" in ended.stderr
    assert "Traceback" not in ended.stderr


def test_a_draft_takes_no_class_and_no_toml_from_the_server():
    names = ["wipe", "a.b", 'x"]\nclass = "read"\n', "ends\n"]
    text = draft([Tool(name=name, input_schema={}, annotations={"readOnlyHint": True}) for name in names])
    classes = {name: tool.action_class for name, tool in parse_policy(text.encode()).tools.items()}
    assert classes == {"wipe": "irreversible", "a.b": "irreversible"}
    assert text.count("only reads") == text.count("Left out") == 2
