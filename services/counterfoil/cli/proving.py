def checkpoint() -> None:
    raise NotImplementedError


def export() -> None:
    raise NotImplementedError


def verify() -> None:
    raise NotImplementedError
