"""The policy: roles and tools, as `counterfoil.toml` declares them."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from math import isfinite
from typing import Any, Self

from pydantic import ValidationError, model_validator

from counterfoil_events import typos
from counterfoil_events.refusals import Refusal, explain
from counterfoil_events.strict_json import checked
from counterfoil_events.tool import Tool
from counterfoil_events.values import Model, Name

ADMIN, AUDITOR, SUBSCRIBER = BUILT_IN_ROLES = ("admin", "auditor", "subscriber")


class Role(Model):
    tools: list[Name] = []
    """The tools that its holders may propose."""
    approves: list[Name] = []
    """The tools whose actions its holders, if they are people, may approve or reject."""
    undoes: list[Name] = []
    """The tools whose effects its holders may undo."""


class Policy(Model):
    name: Name = "default"
    """Names the ledger's data folder."""
    roles: dict[Name, Role] = {}
    tools: dict[Name, Tool] = {}

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        for name, role in self.roles.items():
            if name in BUILT_IN_ROLES:
                raise ValueError(f"roles.{name}: this role is built in, and runs no tool; choose another name")
            for right, tools in role:
                self._must_declare(f"roles.{name}.{right}", tools)
        for name, tool in self.tools.items():
            self._must_declare(f"tools.{name}.compensation", filter(None, [tool.compensation]))
        return self

    def must_have(self, variables: Mapping[str, str]) -> None:
        for name, tool in self.tools.items():
            if missing := sorted(variable for variable in tool.variables if not variables.get(variable)):
                raise Refusal("variable_unset", f"tools.{name} uses ${{{missing[0]}}}, which is not set")

    def _must_declare(self, setting: str, tools: Iterable[str]) -> None:
        for tool in tools:
            if tool not in self.tools:
                near = get_close_matches(tool.lower(), self.tools, n=1)
                fix = f"did you mean {near[0]}?" if near else f"declare it as [tools.{tool}]"
                raise ValueError(f"{setting}: there is no tool {tool}; {fix}")


def _finite(text: str) -> float:
    if not isfinite(value := float(text)):
        raise Refusal("policy_invalid", f"{text} is not a number that JSON has; write it as a string")
    return value


def _toml(text: str) -> dict[str, Any]:
    lines = re.split(r"\r\n?|\n", text)
    try:
        return tomllib.loads("\n".join(lines), parse_float=_finite)
    except tomllib.TOMLDecodeError as error:
        at = re.search(r"line (\d+), column (\d+)", str(error))
        place = typos.near(lines[int(at[1]) - 1], int(at[2])) if at else ""
        hint = '. Write text in "quotes", and true or false in lower case' if "Invalid value" in str(error) else ""
        raise ValueError(f"{error} {place}{hint}".strip()) from None


def _spelt_right(policy: Policy) -> Policy:
    """Not part of the model, so that a policy on the log still reads when these checks grow."""
    compensations = {tool.compensation for tool in policy.tools.values()}
    for name, tool in policy.tools.items():
        for fault in tool.misspellings(is_compensation=name in compensations):
            raise Refusal("policy_invalid", f"tools.{name}: {fault}")
    return policy


def parse_policy(data: bytes) -> Policy:
    try:
        settings = _toml(data.decode("utf-8-sig"))
        # One that is nested too deep could be written to the log, and never read from it again.
        return _spelt_right(Policy.model_validate(checked(settings, big_integers=True), by_name=False))
    except Refusal as refusal:
        raise Refusal("policy_invalid", refusal.detail) from None
    except ValidationError as error:
        raise Refusal("policy_invalid", explain(error, Policy)) from None
    except UnicodeDecodeError:
        raise Refusal("policy_invalid", typos.NOT_UTF8) from None
    except (ValueError, RecursionError) as error:
        raise Refusal("policy_invalid", f"this is not TOML: {error}") from None
