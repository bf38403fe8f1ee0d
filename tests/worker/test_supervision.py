import os
import sys

import pytest

from experiments import protocol, supervision

ASLEEP = "import time; time.sleep(60)"
# Until its child can open the pipe, the parent waits uninterruptibly, as it would for a disk.
HELD_UP = (
    "import os; os.posix_spawn('none', ['none'], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, 'pipe', 0, 0)])"
)


@pytest.mark.parametrize(
    ("program", "timeout", "cause"), [(ASLEEP, 50, "It hung"), (HELD_UP, 3, "No result")]
)
def test_a_trial_that_waits_for_the_host_has_not_hung(tmp_path, monkeypatch, program, timeout, cause):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("pipe")
    (output, printed), (orders, ordering) = os.pipe(), os.pipe()
    pid = os.posix_spawn(sys.executable, [sys.executable, "-c", program], os.environ, setpgroup=0)

    failure, _ = supervision.watch(pid, output, orders, timeout, stall=0.3)

    for descriptor in (printed, orders, ordering):
        os.close(descriptor)
    assert failure["status"] == protocol.TIMED_OUT
    assert failure["message"].startswith(cause)
