"""The share of one core that telemetry takes on each device: python -m benchmarks.sampler_cost"""

import time

from orchestrator.hardware import selection, telemetry
from orchestrator.store.records import CPU_DEVICE, Device

SECONDS = 20


def share_of_a_core(device: Device) -> float:
    with telemetry.Sampler(device):
        before = time.process_time()
        time.sleep(SECONDS)
        return (time.process_time() - before) / SECONDS


if __name__ == "__main__":
    for device in [*selection.find("all").gpus, CPU_DEVICE]:
        print(f"{device.name}: {share_of_a_core(device):.2%} of a core")
