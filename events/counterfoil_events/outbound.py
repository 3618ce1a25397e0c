"""The requests that a tool's templates describe."""

from typing import NamedTuple
from urllib.parse import urlencode

from pydantic_core import to_json

from counterfoil_events.refusals import Refusal
from counterfoil_events.templates import Variables, fill_body, fill_form, fill_header, fill_url
from counterfoil_events.tool import Tool
from counterfoil_events.values import Json


class Outbound(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    body: bytes = b""


def bare(tool: Tool, endpoint: str, names: Json, variables: Variables) -> Outbound:
    """A request with the tool's headers and no body: a query, or a cancel."""
    method, _, url = endpoint.partition(" ")
    headers = {name.lower(): fill_header(value, names, variables) for name, value in tool.headers.items()}
    return Outbound(method, fill_url(url, names, variables), headers)


def call(tool: Tool, names: Json, variables: Variables) -> Outbound:
    assert tool.call
    method, url, headers, body = bare(tool, tool.call, names, variables)
    headers[tool.idempotency_header.lower()] = names["id"]
    if "version" in names and not tool.sends_version:
        tag = fill_header("{version}", names, None)
        if '"' in (bare_tag := tag.removeprefix("W/").strip('"')):
            raise Refusal("template_unfilled", "version holds a quotation mark, so it cannot stand in If-Match")
        headers["if-match"] = tag if tag.endswith(f'"{bare_tag}"') else f'"{bare_tag}"'
    if tool.form is not None:
        headers.setdefault("content-type", "application/x-www-form-urlencoded")
        body = urlencode(list(fill_form(tool.form, names))).encode()
    elif tool.json_body is not None or method != "GET":
        headers.setdefault("content-type", "application/json")
        body = to_json(names["payload"] if tool.json_body is None else fill_body(tool.json_body, names))
    return Outbound(method, url, headers, body)


def rehearse(tool: Tool, names: Json) -> None:
    """Refuses now if the call, or a later query or cancel, could not be made from these names."""
    plain = not (tool.headers or tool.json_body is not None or tool.form is not None or "version" in names)
    if tool.call and not plain:
        call(tool, names, None)
    for endpoint in (plain and tool.call, tool.status, tool.cancel):
        if endpoint:
            fill_url(endpoint, names, None)
