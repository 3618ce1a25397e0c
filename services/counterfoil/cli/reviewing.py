def coverage() -> None:
    raise NotImplementedError


def review() -> None:
    raise NotImplementedError


def report() -> None:
    raise NotImplementedError
