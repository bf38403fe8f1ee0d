"""What the probes suggest when GPU and host changed together. It is evidence, and splits nothing."""

import math

import pandas as pd

from orchestrator.analysis.comparison.choices import CASE, good
from orchestrator.analysis.comparison.gaps import PAIR, direction, matched, ratios
from orchestrator.analysis.comparison.times import RATIO, Times

# Launching one tiny operation is mostly the work of the host's CPU and the driver.
PROBED = {
    "probe-matmul": "gpu",
    "probe-memory": "gpu",
    "probe-host": "host",
    "probe-latency": "host",
    "probe-transfer": "link",
}
COLUMNS = [*PAIR, "probe", "measures", *RATIO]
EITHER, NEITHER, UNPROBED = "either", "neither", "not probed"
_ENOUGH_OF_THE_GAP = 0.5  # on the log scale


def probe_ratios(trials: pd.DataFrame, slow: str, fast: str) -> pd.DataFrame:
    probed = pd.concat([_probes_of(trials, slow), _probes_of(trials, fast)])
    if probed.empty:
        return pd.DataFrame(columns=COLUMNS)
    found = ratios(Times(probed), matched(probed, [slow], fast), [*PAIR, "scenario"])
    found = found.assign(probe=found["scenario"], measures=found["scenario"].map(PROBED))
    return found.sort_values("measures", kind="stable")[COLUMNS]


def _probes_of(trials: pd.DataFrame, choice: str) -> pd.DataFrame:
    """The host's probe counts for every card of that host, whichever device it was planned on."""
    own = trials["choice"] == choice
    its_hosts = trials["side"].isin(trials["side"][own]) & trials["host_id"].isin(trials["host_id"][own])
    of_host = its_hosts & trials["scenario"].eq("probe-host")
    probed = trials[(own | of_host) & trials["scenario"].isin(PROBED) & trials["variant"].eq("base")]
    return good(probed).assign(choice=choice)


def likelier_causes(cases: pd.DataFrame, probes: pd.DataFrame) -> pd.DataFrame:
    """For each case of one pair that has a clear gap, what differs enough to account for it."""
    rows = [
        (case.slow, case.fast, case.scenario, case.variant, _likelier(case.ratio, probes))
        for case in cases.itertuples()
        if direction(case.low, case.high, case.basis)
    ]
    return pd.DataFrame(rows, columns=[*PAIR, *CASE, "likelier"])


def _likelier(gap: float, probes: pd.DataFrame) -> str:
    if not {"probe-matmul", "probe-host"} <= set(probes["probe"]) or probes["low"].isna().any():
        return UNPROBED
    shown, possible = set(), set()
    for probe in probes.itertuples():
        least, most = sorted(math.log(bound) / math.log(gap) for bound in (probe.low, probe.high))
        if most >= _ENOUGH_OF_THE_GAP:
            possible.add(probe.measures)
            if least > 0:
                shown.add(probe.measures)
    # A newer card nearly always brings a faster link, so the link is named only when nothing else can be.
    suspects = possible - {"link"} or possible
    if not suspects:
        return NEITHER
    return suspects.pop() if len(suspects) == 1 and suspects <= shown else EITHER
