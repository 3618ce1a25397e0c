"""Says what is wrong with a file that a person typed, when its parser gives only a place."""

import unicodedata

NOT_UTF8 = "this is not UTF-8; save it as UTF-8"


def near(line: str, column: int) -> str:
    """The text around the place, and the name of a character there that only looks like JSON's or TOML's."""
    odd = next((char for char in line[max(0, column - 2) : column + 1] if not char.isascii()), None)
    named = f", which has a {unicodedata.name(odd, 'strange character').lower()}" if odd else ""
    return f"near `{line[max(0, column - 30) : column + 20].strip()}`{named}"
