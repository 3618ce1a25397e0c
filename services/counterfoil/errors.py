"""The error that an operator reads as one line, never as a traceback."""


class SetupError(Exception):
    """A service cannot start or go on. The message says what happened and what to do."""
