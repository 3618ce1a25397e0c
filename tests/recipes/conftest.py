"""A recipe as its page gives it: the server, and a ledger that reaches it through a proxy that can lose replies."""

import json
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from types import SimpleNamespace

import httpx
import pytest

from counterfoil.demo.actor import Actor
from counterfoil.demo.process import LedgerProcess, until
from tests.docs.runner import FENCE
from tests.support.programs import free_port

PAGE = Path(__file__).parents[2] / "docs" / "recipes.md"
KEY = "sk_test_12345"


class Proxy(BaseHTTPRequestHandler):
    """With `cut` "before" or "after", a write's connection closes on that side of its effect."""

    def relay(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        cut = self.command != "GET" and self.server.cut
        if cut == "before":
            return
        request = httpx.Request(
            self.command, self.server.to.base_url.join(self.path), headers=self.headers.items(), content=body
        )
        reply = self.server.to.send(request)
        if self.command != "GET":
            self.server.writes.append(reply.status_code)
        if not cut:
            self.send_response(reply.status_code)
            self.send_header("content-length", len(reply.content))
            self.end_headers()
            self.wfile.write(reply.content)

    do_GET = do_POST = do_PUT = relay


@pytest.fixture(scope="module")
def cook(tmp_path_factory):
    def cook(heading, port):
        section = PAGE.read_text("utf-8").partition(f"## {heading}\n")[2].partition("\n## ")[0]
        (language, _, start), (_, _, policy), (_, _, proposal) = FENCE.findall(section)
        folder, ports = tmp_path_factory.mktemp("recipe"), {port: free_port(), 2380: free_port()}
        start = re.sub(rf"\b({port}|2380)\b", lambda found: str(ports[int(found[0])]), start)
        command = [sys.executable, "-c", start] if language == "python" else shlex.split(start.replace("\\\n", ""))
        process = stack.enter_context(subprocess.Popen(command, cwd=folder))
        stack.callback(process.kill)
        url, headers = f"http://127.0.0.1:{ports[port]}", {"authorization": f"Bearer {KEY}"}
        server = stack.enter_context(httpx.Client(base_url=url, headers=headers, trust_env=False))

        proxy = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Proxy))
        proxy.to, proxy.cut, proxy.writes = server, None, []
        Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        stack.callback(proxy.shutdown)

        # Only the timing differs from the page: the test says when to ask, and waits for no lag.
        policy = re.sub(r"(?m)^class = .*", r'\g<0>\nreconcile_after = []\nsettle_lag = "0s"', policy)
        policy = policy.replace(f":{port}/", f":{proxy.server_port}/")
        ledger = stack.enter_context(LedgerProcess(folder, policy, port=free_port(), env={"STRIPE_KEY": KEY}))
        admin = Actor(ledger.http, "admin", ledger.admin_token)

        def add(name, kind):
            return Actor(
                ledger.http, name, admin.post("/v1/actors", {"name": name, "kind": kind, "roles": [name]})["token"]
            )

        def answers():
            assert process.poll() is None
            with suppress(httpx.TransportError):
                return server.get("/version")

        until(answers, "the recipe's server")
        agent, lead = add("support", "agent"), add("lead", "person")
        return SimpleNamespace(server=server, proxy=proxy, agent=agent, lead=lead, proposal=json.loads(proposal))

    with ExitStack() as stack:
        yield cook


@pytest.fixture
def recipe(cooked):
    cooked.proxy.cut, cooked.proxy.writes = None, []
    return cooked
