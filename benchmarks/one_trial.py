"""The baselines' trial, run inside an environment: `one_trial.py REQUEST [pyperf's options]`.

It calls the same training function as `matrix`, and imports only what that function does.
"""

from __future__ import annotations

import importlib
import json
import os
import sys


def train(request: str) -> float:
    from experiments.protocol import Request

    asked = Request(**json.loads(request))
    return importlib.import_module("experiments." + asked.module).run(asked).metrics["seconds"]["value"]


def main(request: str, pyperf_options: list[str]) -> None:
    sys.path[0] = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    if not pyperf_options:
        print(train(request))
        return
    import pyperf

    runner = pyperf.Runner(program_args=(__file__, request))
    runner.parse_args(pyperf_options)
    runner.bench_time_func("train", lambda loops: train(request))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
