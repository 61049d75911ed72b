"""The package's one error, and text that is safe to show."""


class DoorError(RuntimeError):
    """Its message names the cause and the next step, and holds nothing that a terminal would act on."""

    def __init__(self, message: str) -> None:
        super().__init__("\n".join(map(printable, message.strip().split("\n"))))


def printable(text: str) -> str:
    """`text` on one line, with whatever a terminal would act on, hide or reorder written as an escape."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)
