"""The product as users get it: installed outside the checkout, with only the dependencies it declares."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from orchestrator.environments import mirrors
from tests.support.scripted_runs import OLDEST

pytestmark = pytest.mark.tensorflow

CHECKOUT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def uv(*arguments):
    run(find_uv_bin(), *arguments, "--python", sys.executable, env=mirrors.variables())


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    for name in ("orchestrator", "experiments", "images"):
        shutil.copytree(CHECKOUT / name, folder / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / name, folder)
    return folder


@pytest.fixture
def wheel(repository, tmp_path):
    uv("build", "--wheel", repository, "--out-dir", tmp_path / "dist")
    [built] = (tmp_path / "dist").glob("*.whl")
    with zipfile.ZipFile(built) as archive:
        top_level = {name.partition("/")[0] for name in archive.namelist() if ".dist-info/" not in name}
    assert top_level == {"orchestrator"}
    return built


@pytest.fixture
def git_url(repository):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Everything"]):
        run(*git, *step)
    return f"orchestrate @ git+{repository.as_uri()}"


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_the_installed_command_runs_the_main_job(source, request, tmp_path):
    venv = tmp_path / "venv"
    uv("venv", venv)
    install = [find_uv_bin(), "pip", "install", "--python", venv, request.getfixturevalue(source)]
    run(*install, env=mirrors.variables())
    plan = ["--env", OLDEST, "--scenario", "mlp-notmnist", "--trials", 1, "--window", "0.2s"]
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": ""}}

    run(venv / "bin/orchestrate", "matrix", *plan, "--runtime", "native", "--out", "run", **elsewhere)

    page = run(venv / "bin/orchestrate", "report", "run", "--format", "html", **elsewhere)
    assert "mlp-notmnist" in page
    [trial] = map(json.loads, (tmp_path / "run/trials.jsonl").read_text().splitlines())
    assert (trial["status"], trial["loaded"]["tensorflow"]) == ("ok", "1.15.5")
