"""Makes a function's call into a job: its arguments, by name, are the payload."""

import inspect
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property, partial
from string import Formatter
from typing import Any, get_type_hints

from pydantic import TypeAdapter

from counterfoil.client.calls import Details
from counterfoil.client.governing import Errors, Job, exceptions
from counterfoil.client.payloads import as_payload
from counterfoil_events.values import Json

Text = str | Callable[..., str]
"""A template over the arguments, as in "welcome:{user}", or a function of them."""


class Declared:
    def __init__(
        self,
        function: Callable[..., Any],
        tool: str,
        texts: dict[str, Text],
        status: Callable[..., Any] | None,
        no_effect: Errors,
        ignore: str | Collection[str],
    ) -> None:
        self._function, self._tool, self._texts = function, tool, texts
        ignored = {ignore} if isinstance(ignore, str) else set(ignore)
        self._status, self._no_effect, self._ignore = status, exceptions(no_effect), {"self", "cls", *ignored}
        self._signature = inspect.signature(function)
        if strange := ignored - self._signature.parameters.keys():
            raise TypeError(f"ignore names {min(strange)}, and {function.__name__} has no such argument")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{tool} is a generator, whose effect would come after its claim has ended")
        for setting, text in texts.items():
            for _, hole, _, _ in Formatter().parse(text if isinstance(text, str) else ""):
                if hole is not None and hole.replace("[", ".").partition(".")[0] not in self._signature.parameters:
                    raise TypeError(f"{setting} uses {{{hole}}}, and {function.__name__} has no such argument")

    def job(self, *args: Any, **kwargs: Any) -> Job:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = bound.arguments
        payload = as_payload({name: value for name, value in arguments.items() if name not in self._ignore})
        filled: Any = {
            setting: text.format_map(arguments) if isinstance(text, str) else text(*bound.args, **bound.kwargs)
            for setting, text in self._texts.items()
        }
        key = filled.pop("key", None)
        details: Details = filled
        run = partial(self._function, *bound.args, **bound.kwargs)
        status = self._status and partial(self._status, *bound.args, **bound.kwargs)
        return Job(self._tool, payload, key, run, status, self._no_effect, details, partial(self._typed, "return"))

    def job_for(self, payload: Json) -> Job:
        """A compensation takes those of the original's arguments that it names."""
        takes_all = any(each.kind is each.VAR_KEYWORD for each in self._signature.parameters.values())
        names = payload.keys() if takes_all else payload.keys() & self._signature.parameters.keys()
        return self.job(**{name: self._typed(name, payload[name]) for name in names})

    @cached_property
    def _types(self) -> dict[str, TypeAdapter[Any]]:
        types = {}
        with suppress(NameError):
            for name, hint in get_type_hints(self._function).items():
                with suppress(TypeError, RuntimeError):
                    types[name] = TypeAdapter(hint)
        return types

    def _typed(self, name: str, value: Any) -> Any:
        """As its annotation says, if pydantic can make it so, and otherwise as JSON."""
        with suppress(KeyError, ValueError):
            return self._types[name].validate_python(value)
        return value
