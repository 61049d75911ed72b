"""Gathers what several tasks' builds and tests share into one list, which those lists then extend.

An agent's list never joins it: what another task installs may be this one's answer, or only its tests' business.
Every step leaves each list serving all that it did, so it can be interrupted anywhere.
"""

import contextlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from .. import files
from ..door import Door
from ..errors import DoorError
from .lists import Allowlist, Rules, package
from .manifest import Manifest, Phase

_PHASES: tuple[Phase, ...] = ("build", "verifier")
_DEFAULT_PLATFORMS = ["linux/amd64"]


def gather(door: Door, manifest: Manifest, say: Callable[[str], None]) -> None:
    """A list that the door will not lock that way stays as it was, which is only longer."""
    base = Allowlist(manifest.allowlists, manifest.base)
    of_tasks = {
        task: [Allowlist(manifest.allowlists, manifest.list_of(task, phase)) for phase in _PHASES]
        for task in manifest.tasks
    }
    lists = [each for own in of_tasks.values() for each in own]
    members = [each.rules() for each in lists if base.name in each.values().get("extends", [])]
    if new := shared([[each.rules() for each in own] for own in of_tasks.values()], base.rules(), members):
        say(f"adding to {base.name}: {len(new)} of the rules that tasks share")
        with _or_as_it_was(base, say):
            base.start("What several tasks of this suite fetch to build or to test. door-suite adds to it.")
            platforms = [it for each in [base, *lists] for it in each.values().get("platforms", [])]
            base.add_to("platforms", [*_DEFAULT_PLATFORMS, *platforms] if platforms else [])
            base.add(new)
            door.command("lock", f"--list={base.name}")
    common = base.rules()
    for each in lists:
        own = each.rules()
        repeated = [key for key, rule in own.items() if common.get(key) == rule]
        if repeated and not any(_clashes(key, rule, common) for key, rule in own.items()):
            with _or_as_it_was(each, say):
                each.add_to("extends", [base.name])
                door.command("remove", f"--list={each.name}", "--", *(package(*key) for key in repeated))


def shared(tasks: Sequence[Sequence[Rules]], base: Rules, members: Sequence[Rules]) -> Rules:
    """For each name that `base` lacks, the rule that most `tasks` have, if two do and it suits all `members`."""
    holders: dict[tuple[tuple[str, str], str], set[int]] = defaultdict(set)
    for number, lists in enumerate(tasks):
        for key, rule in (entry for rules in lists for entry in rules.items()):
            # A list can have one commit of a repository, and a later one may hold another task's answer.
            if key not in base and key[0] != "git":
                holders[key, json.dumps(rule, default=str)].add(number)
    found: Rules = {}
    for (key, text), numbers in sorted(holders.items(), key=lambda entry: -len(entry[1])):
        rule = json.loads(text)
        if len(numbers) > 1 and not any(_clashes(key, rule, member) for member in members):
            found.setdefault(key, rule)
    return dict(sorted(found.items()))


def _clashes(key: tuple[str, str], rule: object, others: Mapping[tuple[str, str], Any]) -> bool:
    """Related lists cannot have one file with two digests, or one name from two upstreams."""
    if key not in others or others[key] == rule:
        return False
    return key[0] == "files" or _upstreams(rule) != _upstreams(others[key])


def _upstreams(rule: object) -> set[str | None]:
    return {it.get("upstream") if isinstance(it, dict) else None for it in (rule if isinstance(rule, list) else [rule])}


@contextlib.contextmanager
def _or_as_it_was(allowlist: Allowlist, say: Callable[[str], None]) -> Iterator[None]:
    """The door writes nothing where it fails, so only the edits that were made here are taken back."""
    before = allowlist.text() if allowlist.path.exists() else None
    try:
        yield
    except DoorError as error:
        if before is None:
            allowlist.remove()
        else:
            files.replace(allowlist.path, before)
        say(f"warning: {allowlist.name} stays as it was: {error}")
