"""The `orchestrate matrix` lines that would settle what a run leaves open."""

import shlex
from collections.abc import Sequence

from orchestrator.analysis.diagnosis.findings import Remedy, Status
from orchestrator.analysis.diagnosis.remedies import cause_tested
from orchestrator.analysis.diagnosis.workload import Workload
from orchestrator.store.records import Case

_MOST_VARIANTS = 2
_TRIALS_TO_DECIDE = 8
_EXTRAS = {
    "throttling": ["--soak", "5m"],
    "slowdown": ["--soak", "5m"],
    "narrow-link": ["--scenario", "probe-transfer"],
    "host": ["--scenario", "probe-host", "--scenario", "probe-latency"],
}


def untried_fixes(workload: Workload, cause: str) -> list[str]:
    return [case.variant for case in workload.untried if cause_tested(workload, case) == cause][
        :_MOST_VARIANTS
    ]


def to_test(workload: Workload, cause: str, best: Remedy | None) -> str:
    """Without a variant for the cause, it repeats the measurement, for after the user's own fix."""
    if best and best.status is Status.UNDECIDED:
        trials = max(_TRIALS_TO_DECIDE, 2 * len(workload.trials))
        return matrix_line(workload, [best.variant] if best.variant else [], ["--trials", str(trials)])
    extras = _EXTRAS.get(cause, [])
    if workload.case.kind == "script" and "--soak" in extras:  # it runs for as long as it is written to
        extras = []
    return matrix_line(workload, untried_fixes(workload, cause), extras)


def to_weigh_batch(workload: Workload, best: Remedy) -> str:
    """Where the scenario can measure time to accuracy, and this run did not."""
    variants = [case.variant for case in workload.untried if "target_accuracy" in case.settings]
    if best.to_target or not variants or best.variant is None:
        return ""
    return matrix_line(workload, [best.variant, *variants])


def matrix_line(workload: Workload, variants: Sequence[str] = (), extras: Sequence[str] = ()) -> str:
    case = workload.case
    words = ["orchestrate", "matrix"]
    for variant in (case.variant, *variants):
        words += ["--scenario", _selection(case, variant)]
    if case.settings.get("arguments"):
        words.append(f"--script-args={shlex.join(case.settings['arguments'])}")
    return shlex.join([*words, *extras, *same_place(workload)])


def same_place(workload: Workload) -> list[str]:
    device = workload.device
    gpus = device.id if device.is_gpu else "none"
    return ["--env", workload.environment.source, "--runtime", workload.run.runtime, "--gpus", gpus]


def _selection(case: Case, variant: str) -> str:
    # A bare model file would run all its variants.
    is_model_file = case.file is not None and case.kind != "script"
    name = case.file or case.scenario
    return name if variant == "base" and not is_model_file else f"{name}:{variant}"
