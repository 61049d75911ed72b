import multiprocessing
import sys

import pytest

from necessary_door import DoorError
from necessary_door.process import COMPLAINTS_LIMIT, Scope

PATIENCE = 300


def python(scope, script, **options):
    return scope.start("it", [sys.executable, "-c", script], **options)


def test_a_flood_of_complaints_is_cut_and_stays_text():
    script = r"import sys; sys.exit('x' * 10**7 + '\x1b[2J\r\u202e the cause')"
    with pytest.raises(DoorError, match=r"^it failed: x+\\x1b\[2J\\r\\u202e the cause$") as raised:
        python(Scope(), script).first_line(PATIENCE)
    assert len(str(raised.value)) < COMPLAINTS_LIMIT + 100


def test_closing_a_scope_ends_its_processes_and_starts_no_more():
    scope = Scope()
    holds = python(scope, "import sys; print(7, flush=True); print(len(sys.stdin.read()))", follows_input=True)
    sleeps = python(scope, "import time; time.sleep(3000)")
    assert holds.first_line(PATIENCE) == 7
    scope.close()
    assert (holds.wait(PATIENCE).documents(), sleeps.wait(PATIENCE).status) == ([7, 0], -15)
    with pytest.raises(DoorError, match="its work has ended"):
        python(scope, "")


def test_a_wait_has_a_limit_and_a_missing_program_a_name():
    with pytest.raises(DoorError, match=r"did not finish in 0\.1 s"):
        python(Scope(), "import time; time.sleep(3000)").wait(0.1)
    with pytest.raises(DoorError, match="cannot start door: "):
        Scope().start("door", ["/no/such/door"])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_keeps_no_process_from_ending(monkeypatch):
    monkeypatch.setattr("necessary_door.process.STOP_WAIT", 30)
    scope = Scope()
    holds = python(scope, "import sys; sys.stdin.read()", follows_input=True)
    with multiprocessing.get_context("fork").Pool(1):
        scope.close()
    assert holds.wait(PATIENCE).status == 0
