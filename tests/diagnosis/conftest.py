import itertools

import pytest

import orchestrator
from tests.diagnosis import jobs


@pytest.fixture(autouse=True)
def every_card_visible(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture
def diagnosed(tmp_path):
    numbers = itertools.count()
    return lambda cells, **options: orchestrator.diagnose(
        jobs.write(tmp_path / f"run-{next(numbers)}", cells, **options).path
    )


@pytest.fixture
def script(tmp_path):
    file = tmp_path / "my project" / "train.py"
    file.parent.mkdir()
    file.write_text("print('training')\n")
    return str(file)
