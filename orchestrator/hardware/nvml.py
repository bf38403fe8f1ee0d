"""Asks NVML in ways that hold from old drivers to new. What a card or driver lacks is None."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pynvml

from orchestrator.store.records import Device

Handle = Any


@dataclass(frozen=True)
class Handles:
    card: Handle
    own: Handle  # differs from the card's for a MIG instance


def ask(query: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return query(*arguments)
    except pynvml.NVMLError:
        return None


def instances(card: Handle) -> Iterator[Handle]:
    for index in range(ask(pynvml.nvmlDeviceGetMaxMigDeviceCount, card) or 0):
        if instance := ask(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, card, index):
            yield instance


def handles(device: Device) -> Handles | None:
    # Not nvmlDeviceGetHandleByUUID, which can fail because some other card is lost.
    ask(pynvml.nvmlInit)
    indices = range(ask(pynvml.nvmlDeviceGetCount) or 0)
    cards = filter(None, (ask(pynvml.nvmlDeviceGetHandleByIndex, index) for index in indices))
    card = _with_uuid(cards, device.parent or device.id)
    own = _with_uuid(instances(card), device.id) if card and device.parent else card
    return Handles(card, own) if own else None


def _with_uuid(candidates: Iterator[Handle], uuid: str) -> Handle | None:
    return next((handle for handle in candidates if ask(pynvml.nvmlDeviceGetUUID, handle) == uuid), None)


def memory(handle: Handle) -> Any:
    """Before R510, `used` includes what the driver reserves for itself."""
    query = pynvml.nvmlDeviceGetMemoryInfo
    return ask(query, handle, pynvml.nvmlMemory_v2) or ask(query, handle)


def thousandths(query: Callable[..., int], card: Handle) -> float | None:
    """Watts or joules, which NVML counts in thousandths."""
    value = ask(query, card)
    return None if value is None else value / 1000


def temperature(card: Handle) -> int | None:
    names = ("nvmlDeviceGetTemperatureV", "nvmlDeviceGetTemperature")
    return _first_answer(names, card, pynvml.NVML_TEMPERATURE_GPU)


def application_clock(card: Handle) -> int | None:
    return _first_answer(("nvmlDeviceGetApplicationsClock",), card, pynvml.NVML_CLOCK_SM)


def clock_reasons(card: Handle) -> int | None:
    names = ("nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons")
    return _first_answer(names, card)


def process_count(handle: Handle) -> int | None:
    # The unversioned function fails on an old driver with an error that is no NVMLError.
    names = ("nvmlDeviceGetComputeRunningProcesses_v3", "nvmlDeviceGetComputeRunningProcesses_v2")
    processes = _first_answer(names, handle)
    return None if processes is None else len(processes)


def ecc_errors(card: Handle) -> int | None:
    kinds = (pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED, pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED)
    counts = [ask(pynvml.nvmlDeviceGetTotalEccErrors, card, kind, pynvml.NVML_VOLATILE_ECC) for kind in kinds]
    return None if None in counts else sum(counts)


def _first_answer(names: tuple[str, ...], *arguments: Any) -> Any:
    """By name, because the bindings gain and lose functions just as drivers do."""
    answers = (ask(getattr(pynvml, name), *arguments) for name in names if hasattr(pynvml, name))
    return next((answer for answer in answers if answer is not None), None)
