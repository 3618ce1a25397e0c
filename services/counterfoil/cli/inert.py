"""Text that somebody else wrote, made safe to print: all of it is shown, and none of it acts on the terminal."""

import json


def inert(text: str) -> str:
    """Controls, bidi overrides and other invisible characters become their JSON escapes."""
    return text if text.isprintable() else "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text)
