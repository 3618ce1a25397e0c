"""Text that somebody else wrote, made safe to print: all of it is shown, and none of it acts on the terminal."""

import json
import re

# Python calls these fillers and variation selectors printable, but they draw nothing, so they could hide text.
BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


def inert(text: str) -> str:
    """Controls, bidi overrides and other invisible characters become their JSON escapes."""
    return "".join(char if char.isprintable() and not BLANK.match(char) else json.dumps(char)[1:-1] for char in text)
