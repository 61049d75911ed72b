"""What a build, a pull or a network may fetch under: a pass, or a rehearsal that learns a list."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from .account import Account
from .process import Result

Use = Literal["build", "pull", "hold"]


@dataclass(frozen=True)
class Pass:
    name: str
    list: str
    terms: Sequence[str]
    """Further flags of `door sandbox create`."""
    keep: Callable[[Account], None]
    """It is given the account, also after a failure."""

    def arguments(self, use: Use) -> Sequence[str]:
        command = ["hold", "pass"] if use == "hold" else [use, "--for-harness"]
        return [*command, f"--name={self.name}", f"--list={self.list}", *self.terms]

    def settle(self, result: Result) -> None:
        """Keeps the account of a command that has ended. Raises if that failed, or gave none."""
        statement = _last_with("checkpoint", result)
        account = Account.read(statement)
        self.keep(account)
        if result.status:
            raise result.error(account.text)


@dataclass(frozen=True)
class Rehearsal:
    """`door record`, which is for trusted code only."""

    list: str
    keep: Callable[[Any], None]
    """It is given the recorder's report."""

    def arguments(self, use: Use) -> Sequence[str]:
        return ["record", f"--{use}", "--for-harness", f"--list={self.list}"]

    def settle(self, result: Result) -> None:
        report = _last_with("unpinned", result)
        self.keep(report)
        if report["status"]:
            raise result.error()


Grant = Pass | Rehearsal


def _last_with(key: str, result: Result) -> Any:
    documents = result.documents()
    if not documents or key not in documents[-1]:
        raise result.error()
    return documents[-1]
