"""The program's start. Most of a command's time is spent loading, so this first makes that cheaper."""

import atexit
import gc
import sys
from types import ModuleType


def main() -> None:
    gc.set_threshold(50_000)  # loading makes many objects, and little garbage
    atexit.register(gc.freeze)
    for name in "httpx._main", "cel.cli":  # their own command lines, which load Click, Pygments and more
        sys.modules[name] = ModuleType(name)
    from counterfoil import cli

    cli.main()


if __name__ == "__main__":
    main()
