"""A user's script runs as `python script.py` would run it. None of these imports a framework."""

import os

import pytest

from experiments import protocol, script, script_folder
from experiments.protocol import Request, TrialFailure


@pytest.fixture
def folder(tmp_path):
    made = tmp_path / "my project é"
    made.mkdir()
    return made


@pytest.fixture
def run(folder, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")

    def run(source, *arguments, device="cpu"):
        file = folder / "train.py"
        file.write_bytes(source.encode() if isinstance(source, str) else source)
        settings = {"arguments": list(arguments)}
        return script.run(
            Request("train", "base", "script", settings=settings, file=str(file), device=device)
        )

    return run


def test_it_finds_its_arguments_modules_and_files(run, folder, capfd):
    (folder / "experiments.py").write_text("RATE = 3")
    (folder / "rows.csv").write_text("7")

    result = run(
        "import sys, experiments\n"
        "print(__name__, sys.argv[1:], experiments.RATE, open('rows.csv').read(), 'numpy' in sys.modules)",
        "--name",
        "a b; $c",
    )

    assert capfd.readouterr().out == "__main__ ['--name', 'a b; $c'] 3 7 False\n"
    assert set(result.metrics) == {"seconds"}


def test_it_overwrites_nothing_of_the_users(run, folder):
    (folder / "weights.h5").write_text("precious")
    (folder / "latest").symlink_to(folder / "weights.h5")

    run("for name in 'weights.h5', 'latest', 'new.txt', __file__ + '.log':\n    open(name, 'w').write('x')")

    assert (folder / "weights.h5").read_text() == "precious"
    assert sorted(os.listdir(folder)) == ["latest", "train.py", "weights.h5"]


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbfprint('\xc3\xa9')\n",
        b"x = 1\r\nprint('\xc3\xa9')\r\n",
        b"# coding: latin-1\nprint('\xe9')",
    ],
)
def test_it_runs_the_same_however_it_was_saved(run, capfd, saved):
    run(saved)
    assert capfd.readouterr().out == "é\n"


def test_it_may_start_processes_and_exit_by_itself(run, capfd):
    run(
        "import multiprocessing, sys\n"
        "def twice(n): return 2 * n\n"
        "if __name__ == '__main__':\n"
        "    with multiprocessing.get_context('spawn').Pool(1) as pool: print(pool.map(twice, [4]))\n"
        "    sys.exit(0)"
    )
    assert capfd.readouterr().out == "[8]\n"


@pytest.mark.parametrize(
    ("source", "status", "message"),
    [
        ("import json\n\njson.loads('{')", protocol.USER_ERROR, "train.py, line 3: JSONDecodeError"),
        ("import helper", protocol.USER_ERROR, "helper.py, line 2: SyntaxError"),
        ("open('../rows.csv')", protocol.USER_ERROR, "relative paths must stay inside"),
        ("input('Epochs? ')", protocol.USER_ERROR, "line 1: EOFError"),
        ("import sys\nsys.exit(2)", protocol.USER_ERROR, "line 2: exited with code 2. If it needs arguments"),
        ("import os\nos._exit(3)", protocol.USER_ERROR, "exited with code 3"),
        ("import os\nos.kill(os.getpid(), 9)", protocol.CRASHED, "ended by SIGKILL"),
        ("bytearray(10**15)", protocol.OUT_OF_MEMORY, "line 1: MemoryError"),
    ],
)
def test_a_failure_names_the_users_own_file_and_line(run, folder, source, status, message):
    (folder / "helper.py").write_text("x = 1\ndef broken(:\n")
    with pytest.raises(TrialFailure, match=message) as failure:
        run(source)
    assert failure.value.status == status and str(failure.value).startswith(str(folder))


@pytest.mark.parametrize(("asked", "in_force"), [("0", "GPU-c0ffee"), ("-1", "-1")])
def test_it_cannot_choose_another_card_but_may_hide_them_all(run, monkeypatch, capfd, asked, in_force):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-c0ffee")
    run(f"import os\nos.environ['CUDA_VISIBLE_DEVICES'] = '{asked}'\nos.system('echo $CUDA_VISIBLE_DEVICES')")
    assert capfd.readouterr().out == f"{in_force}\n"


@pytest.mark.parametrize("source", ["print('no training')", "import os\nos._exit(0)"])
def test_a_script_that_never_used_its_gpu_gives_no_timing(run, source):
    with pytest.raises(TrialFailure) as failure:
        run(source, device="GPU-c0ffee")
    assert failure.value.status == protocol.NOT_ON_GPU


@pytest.mark.parametrize(("limit", "message"), [("MAX_ENTRIES", "3 files"), ("MAX_COPIED_BYTES", "chmod")])
def test_a_folder_past_a_limit_is_refused(run, folder, monkeypatch, limit, message):
    monkeypatch.setattr(script_folder, limit, 3)
    for name in "abcd":
        (folder / name).write_text("rows")
    with pytest.raises(TrialFailure, match=message):
        run("pass")


def test_environments_and_runs_beside_the_script_are_not_copied(run, folder, capfd):
    for mark in ("venv/pyvenv.cfg", "earlier/trials.jsonl", ".git/HEAD", "data/rows.csv"):
        (folder / mark).parent.mkdir()
        (folder / mark).touch()
    run("import os\nprint(sorted(os.listdir()))")
    assert capfd.readouterr().out == "['data', 'train.py']\n"


@pytest.mark.docker
def test_it_reads_its_files_and_writes_its_own_in_a_container(orchestrate, docker_client, folder, tmp_path):
    (folder / "rows.csv").write_text("7")
    (folder / "train.py").write_text("open('out.txt', 'w').write(open('rows.csv').read())")
    place = ["--env", "tf1.15-cuda10.0", "--runtime", "docker", "--gpus", "none", "--trials", 1]

    ran = orchestrate("matrix", "--scenario", folder / "train.py", *place, "--out", tmp_path / "run")

    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert sorted(os.listdir(folder)) == ["rows.csv", "train.py"]
