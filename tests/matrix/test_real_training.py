"""The main job with real TensorFlow."""

import pytest

import orchestrator
from tests.support.nvml import StandIn, uuid
from tests.support.nvml_cards import P400, T4
from tests.support.scripted_runs import OLDEST

pytestmark = pytest.mark.tensorflow

ONE_SHORT_TRIAL = ["--scenario", "mlp-notmnist", "--trials", 1, "--window", "0.2s"]


@pytest.mark.docker
def test_one_cell_gives_the_same_loss_in_both_runtimes_and_the_report_flags_them(
    orchestrate, docker_client, tmp_path
):
    for runtime in ("native", "docker"):
        plan = ["--gpus", "none", "--env", OLDEST, "--runtime", runtime, *ONE_SHORT_TRIAL]
        done = orchestrate("matrix", *plan, "--out", tmp_path / runtime)
        assert done.returncode == 0, done.stderr

    trials = orchestrator.load(tmp_path)
    assert sorted(trials["runtime"]) == ["docker", "native"]
    assert trials["lock_hash"].nunique() == 1
    assert trials["first_loss"].iloc[0] == pytest.approx(trials["first_loss"].iloc[1], rel=1e-6)
    assert "runtime" in orchestrate("report", tmp_path).stdout


def test_a_gpu_that_nvml_lists_but_tensorflow_cannot_use_yields_no_timing(orchestrate, interpreter, tmp_path):
    plan = ["--gpus", "all", "--env", interpreter, *ONE_SHORT_TRIAL, "--scenario", "probe-latency"]

    done = orchestrate(
        "matrix", *plan, "--out", tmp_path / "run", env=StandIn(tmp_path, [T4, P400]).variables
    )

    assert done.returncode == 4, done.stderr
    trials = orchestrator.load(tmp_path / "run")
    on_gpu = trials[trials["device"] != "cpu"]
    assert sorted(on_gpu["device"]) == [uuid(0), uuid(0), uuid(1), uuid(1)]
    assert set(on_gpu["status"]) == {"did not run on the GPU"}
    assert on_gpu["seconds"].isna().all()
    assert (trials["seconds"][trials["device"] == "cpu"] > 0).all()
    assert "did not run on the GPU" in " ".join(done.stdout.split())


def test_an_interpreter_needs_no_installer_and_no_docker(orchestrate, interpreter, tmp_path):
    for name in ("rattler", "uv", "docker", "tensorflow"):
        (tmp_path / f"{name}.py").write_text(f"raise SystemExit('the orchestrator imported {name}')")
    # `python -m` looks in the current folder first.
    done = orchestrate("matrix", "--env", interpreter, *ONE_SHORT_TRIAL, "--out", "run", cwd=tmp_path)

    assert done.returncode == 0, done.stderr
    assert list(orchestrator.load(tmp_path / "run")["status"]) == ["ok"]
