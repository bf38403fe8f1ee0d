import os
import signal
import subprocess
import sys

import pytest


def pytest_configure():
    """Under nohup or in the background these are ignored, and the commands under test would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(scope="session")
def orchestrate():
    """Runs the real command, 80 columns wide."""

    def run(*arguments, env=None, cwd=None, timeout=1500):
        return subprocess.run(
            [sys.executable, "-m", "orchestrator", *map(str, arguments)],
            env={**os.environ, "COLUMNS": "80", **(env or {})},
            cwd=cwd,
            timeout=timeout,
            capture_output=True,
            text=True,
        )

    return run


@pytest.fixture(scope="session")
def docker_client():
    import docker

    try:
        return docker.from_env()
    except docker.errors.DockerException:
        pytest.skip("no Docker engine is reachable")
