"""The stages of `door-suite`. The manifest is saved after each task, so a later run goes on where this one ended."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .. import threads
from ..door import Door
from . import base
from .lists import Allowlist
from .manifest import PHASES, Entry, Manifest, Phase, digest_of
from .table import Row
from .trials import Outcome, Trials


@dataclass
class Run:
    door: Door
    manifest: Manifest
    trials: Trials
    tasks: Mapping[str, Path]
    extends: Mapping[Phase, Sequence[str]]
    at_once: int
    say: Callable[[str], None]
    _rows: dict[str, Row] = field(default_factory=dict)
    _unpinned: dict[str, list[str]] = field(default_factory=dict)

    async def rows(self) -> list[Row]:
        digests = {task: digest_of(folder) for task, folder in self.tasks.items()}
        # A job finds a task's lists by its files, so one that was renamed keeps those that it had.
        names = {}
        for task, digest in digests.items():
            known = self.manifest.task_with(digest)
            names[task] = known if known and known not in self.tasks else task
        self.tasks = {names[task]: folder for task, folder in self.tasks.items()}
        await self._stages({names[task]: digest for task, digest in digests.items()})
        return [replace(self._rows[name], task=task) for task, name in names.items()]

    async def _stages(self, digests: Mapping[str, str]) -> None:
        new = [task for task in self.tasks if not self._is_recorded(task, digests[task])]
        if len(new) < len(self.tasks):
            self.say(f"{len(self.tasks) - len(new)} of {len(self.tasks)} tasks are recorded already")
        await self._each("recording", new, lambda task: self._record(task, digests[task]))
        await threads.until_cancelled(lambda: base.gather(self.door, self.manifest, self.say))

        recorded = [task for task in self.tasks if task not in self._rows]
        blocked = await threads.until_cancelled(lambda: self._blocked(recorded))
        status = await threads.until_cancelled(lambda: self.door.command("reload"))
        in_force = {each["name"]: each["policy"] for each in status["lists"]}
        policies = {task: [in_force.get(name, "") for name in self._names(task).values()] for task in recorded}
        for task in recorded:
            entry = self.manifest.tasks[task]
            waiting = {digest: name for digest, name in blocked[task].items() if digest in entry.blocked}
            if entry.passed_with == policies[task]:
                self._rows[task] = Row(task, "passes")
            elif waiting:
                self._rows[task] = self._held_up(task, waiting, None)
        untried = [task for task in recorded if task not in self._rows]
        await self._each("verifying", untried, lambda task: self._verify(task, policies[task], blocked[task]))

    def _is_recorded(self, task: str, digest: str) -> bool:
        entry = self.manifest.tasks.get(task)
        return bool(entry and entry.digest == digest and entry.is_complete) and all(
            each.path.exists() and {*self.extends[phase]} <= {*each.values().get("extends", [])}
            for phase, each in self._lists(task).items()
        )

    async def _record(self, task: str, digest: str) -> str:
        lists, before = self._lists(task), self.manifest.tasks.get(task)
        # Until it is done, neither the old files nor the new may use these lists.
        self.manifest.tasks.pop(task, None)
        made, outcome = [], None
        try:
            for phase, each in lists.items():
                made += [each] if each.start(f"What a task's {phase} may fetch. door-suite adds to it.") else []
                each.add_to("extends", self.extends[phase])
            outcome = await self.trials.record(self.tasks[task], self._names(task))
        finally:
            for each in made:
                if (not outcome or outcome.failure) and not each.rules():
                    each.remove()

        unpinned = self._unpinned[task] = _remarks(outcome)
        if outcome.failure:
            reasons = [*unpinned, f"with the recorder: {outcome.failure}"]
            self._rows[task] = Row(task, "cannot be pinned" if unpinned else "fails", reasons, logs=_logs(outcome))
        else:
            # Those of the lists that it extends are counted only if it is refused one.
            own = {
                file["sha256"]
                for report in outcome.reports
                for file in report["blocked"]
                if file["package"] in report["added"]
            }
            blocked = sorted(own.union(before.blocked if before else ()))
            self.manifest.tasks[task] = Entry(digest, is_complete=not unpinned, blocked=blocked)
        if not outcome.failure or before:
            self.manifest.save()
        return self._rows[task].state if outcome.failure else "recorded"

    def _blocked(self, tasks: Sequence[str]) -> dict[str, dict[str, str]]:
        """For each task, the package of each file that waits in its lists. Those that are stale are locked first."""

        def check() -> dict[str, dict[str, Any]]:
            report = self.door.command("lock", "--check", "--all", statuses=(0, 1))
            return {each["list"]: each for each in report["lists"]}

        names = [name for task in tasks for name in self._names(task).values()]
        checked = check() if names else {}
        if stale := [name for name in [self.manifest.base, *names] if name in checked and checked[name]["stale"]]:
            for name in stale:
                self.door.command("lock", f"--list={name}")
            checked = check()
        return {
            task: {
                file["sha256"]: file["package"]
                for name in self._names(task).values()
                for file in checked[name]["blocked"]
                if file["needed"]
            }
            for task in tasks
        }

    async def _verify(self, task: str, policies: list[str], blocked: Mapping[str, str]) -> str:
        entry, outcome = self.manifest.tasks[task], await self.trials.verify(self.tasks[task], self.manifest.name)
        refused = [refusal for account in outcome.reports for refusal in account["refused"]]
        unapproved = {refusal["package"] for refusal in refused if refusal["reason"] == "install-script"}
        if not outcome.failure:
            entry.is_complete, entry.passed_with = True, policies
            row = Row(task, "passes", logs=_logs(outcome))
        elif waiting := {digest: name for digest, name in blocked.items() if name in unapproved}:
            entry.blocked = sorted({*entry.blocked, *waiting})
            row = self._held_up(task, waiting, _logs(outcome))
        else:
            entry.is_complete, unpinned = False, self._unpinned.get(task, [])
            named = (f"refused {it['package'] or it['path']} ({it['reason']})" for it in refused)
            reasons = [*unpinned, f"behind the door: {outcome.failure}", *dict.fromkeys(named)]
            row = Row(task, "cannot be pinned" if unpinned else "fails", reasons, logs=_logs(outcome))
        self._rows[task] = row
        self.manifest.save()
        return row.state

    def _held_up(self, task: str, waiting: Mapping[str, str], logs: str | None) -> Row:
        unpinned = self._unpinned.get(task, [])
        reasons = [*unpinned, ", ".join(sorted(set(waiting.values())))]
        return Row(task, "cannot be pinned" if unpinned else "waits for approval", reasons, sorted(waiting), logs)

    async def _each(self, doing: str, tasks: Sequence[str], work: Callable[[str], Awaitable[str]]) -> None:
        waiting, done = iter(tasks), 0

        async def worker() -> None:
            nonlocal done
            for task in waiting:
                self.say(f"{doing} {task}")
                ending = await work(task)
                done += 1
                self.say(f"[{done}/{len(tasks)}] {task}: {ending}")

        async with asyncio.TaskGroup() as group:
            for _ in range(self.at_once):
                group.create_task(worker())

    def _names(self, task: str) -> dict[Phase, str]:
        return {phase: self.manifest.list_of(task, phase) for phase in PHASES}

    def _lists(self, task: str) -> dict[Phase, Allowlist]:
        return {phase: Allowlist(self.manifest.allowlists, name) for phase, name in self._names(task).items()}


def _remarks(outcome: Outcome) -> list[str]:
    """A command's own failure is the task's, and no fault of pinning."""
    return [
        re.sub(r"(`door allow [^`]*)`", rf"\1 --list {report['list']}`", f"{remark['subject']} {remark['why']}")
        for report in outcome.reports
        for remark in report["unpinned"]
        if remark["subject"] != "the command"
    ]


def _logs(outcome: Outcome) -> str | None:
    return str(outcome.logs) if outcome.logs else None
