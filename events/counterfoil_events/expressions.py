"""CEL expressions in a policy. They are compiled when it loads, and an error in one is never a yes."""

import re
from functools import lru_cache
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from counterfoil_events.values import Json

FAILED: Any = object()
BUILT_IN = "bool bytes double int list map null_type optional string type uint google math"
MACRO = re.compile(r"\.\s*(?:all|exists|exists_?[oO]ne|filter|map)\s*\(\s*(\w+)\s*,(?:\s*(\w+)\s*,)?")
# A reply's headers are given in lower case, so that is how their names are read.
HEADER = re.compile(
    r"""(?<![\w.])headers(\[['"][\w-]+['"]]|\.\w+\b(?!\())|['"][\w-]+['"](?=\s+in\s+headers\b)"""
    r"""|(?P<other_text>(?P<quote>"{3}|'{3}|"|')(\\.|[^\\])*?(?P=quote))"""
)


@lru_cache(maxsize=4096)
def _compile(source: str) -> tuple[Any, list[str]]:
    import cel  # it loads a whole command line, which a service that reads no policy can do without

    program = cel.compile(HEADER.sub(lambda found: found["other_text"] or found[0].lower(), source))
    return program, program.variables()


def names_in(source: str) -> set[str]:
    """Those that it needs from outside."""
    bound = {name for macro in MACRO.findall(source) for name in macro}
    return set(_compile(source)[1]) - bound - set(BUILT_IN.split())


def _checked(source: str) -> str:
    try:
        _compile(source)
    except ValueError as error:
        raise ValueError(f"this is not CEL: {str(error).splitlines()[0]}") from None
    return source


Expression = Annotated[
    str,
    BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value),
    AfterValidator(_checked),
]


def evaluate(source: str, names: Json) -> Any:
    """The expression's value, or FAILED."""
    if source in names:
        return names[source]  # exactly as it came: CEL would shuffle its keys, and round its largest integers
    program, used = _compile(source)
    try:
        return program.execute({name: names[name] for name in used if name in names})
    except Exception:  # the library raises many built-in types, and all of them mean the same here
        return FAILED


def holds(source: str, names: Json) -> bool | None:
    """None when the expression fails, or gives something other than a boolean."""
    value = evaluate(source, names)
    return value if isinstance(value, bool) else None
