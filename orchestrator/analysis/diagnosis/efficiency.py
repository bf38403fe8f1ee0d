"""Achieved FLOP/s, as a share of the matmul rate measured on the same device and environment."""

from dataclasses import dataclass

from orchestrator.analysis.diagnosis.findings import known
from orchestrator.analysis.diagnosis.workload import Workload, median

PROBE = "probe-matmul"
_PROBE_VARIANTS = {"float32": "base", "mixed_float16": "float16"}
_FIRST_WITH_TF32 = 8.0


@dataclass(frozen=True)
class Efficiency:
    """Any figure may be NaN."""

    flops_per_sample: float
    achieved: float
    matmul: float
    precision: str

    @property
    def share(self) -> float:
        return self.achieved / self.matmul


def efficiency(workload: Workload) -> Efficiency:
    flops, precision = workload.value("flops_per_sample"), _precision(workload)
    of_script = workload.value("batch_size") / workload.value("step_seconds")
    achieved = flops * known(workload.value("samples_per_second"), of_script)
    return Efficiency(flops, achieved, matmul_rate(workload, precision), precision)


def matmul_rate(workload: Workload, precision: str) -> float:
    return median(workload.sibling(probe_variant(precision), PROBE), "flops_per_second")


def probe_variant(precision: str) -> str:
    return _PROBE_VARIANTS.get(precision, precision)


def _precision(workload: Workload) -> str:
    """Against the true float32 rate, a job that uses TF32 would seem several times as efficient."""
    dtype = workload.loaded("dtype") or "float32"
    has_tf32 = float(workload.device.capability or 0) >= _FIRST_WITH_TF32
    return "tf32" if dtype == "float32" and has_tf32 and workload.loaded("tf32") else dtype
