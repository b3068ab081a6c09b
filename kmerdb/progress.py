"""How a workflow tells its caller how far it is."""

from collections.abc import Callable

# Called with a step's name, the amount done, and the total if it is known.
Progress = Callable[[str, int, int | None], None]


def silent(step: str, done: int, total: int | None) -> None:
    """The `Progress` of callers who do not watch."""
