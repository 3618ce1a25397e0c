def subscribe() -> None:
    raise NotImplementedError


def schemas() -> None:
    raise NotImplementedError
