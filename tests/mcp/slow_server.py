"""A bare MCP server. `append` writes at once, and answers when the file `PATH.go` exists, or dies if told to."""

import json
import os
import sys
import threading
import time
from pathlib import Path


def answer(request, **body):
    os.write(1, json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}).encode() + b"\n")


def append(request):
    path = request["params"]["arguments"]["path"]
    with Path(path).open("a") as file:
        file.write("effect\n")
    if request["params"]["arguments"].get("die"):
        os._exit(1)
    for _ in range(1500):
        if Path(f"{path}.go").exists():
            if request["id"] not in cancelled:
                answer(request, result={"content": [{"type": "text", "text": "appended"}]})
            return
        time.sleep(0.02)


cancelled = set()
Path(sys.argv[1]).write_text(json.dumps(list(os.environ)))
for request in map(json.loads, sys.stdin):
    match request["method"]:
        case "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "slow", "version": "1"}}
            answer(request, result={"protocolVersion": request["params"]["protocolVersion"], **about})
        case "tools/list":
            answer(request, result={"tools": [{"name": "append", "inputSchema": {"type": "object"}}]})
        case "tools/call":
            threading.Thread(target=append, args=[request], daemon=True).start()
        case "notifications/cancelled":
            cancelled.add(request["params"]["requestId"])
        case _ if "id" in request:
            answer(request, error={"code": -32601, "message": "no such method"})
