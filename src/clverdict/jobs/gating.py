"""`gate`: says whether drivers have known faults."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from clverdict.cache import cached
from clverdict.drivers.installed import libraries, named_by_path
from clverdict.errors import UserError
from clverdict.faultlist.features import covers
from clverdict.faultlist.gate import entries
from clverdict.faultlist.model import Answer, Entry, Identity, State
from clverdict.findings import Finding, Verdict
from clverdict.findings.facts.driver import KnownFault
from clverdict.findings.facts.gaps import NothingKnown
from clverdict.report.results import Report, Row
from clverdict.report.words import worded
from clverdict.system import machine, registered

VERDICTS: dict[State, Verdict] = {"known bad": "driver-fault", "tested good": "clean", "unknown": "inconclusive"}


def _stamp(path: str) -> tuple[int, int]:
    with contextlib.suppress(OSError):
        return (status := os.stat(path)).st_ctime_ns, status.st_mtime_ns
    return 0, 0


def _identities(on: str | None) -> list[tuple[str, Identity]]:
    """Each with how `--on` names it. Loading a driver is slow, so the answer is kept until anything near it changes."""

    def ask() -> list[tuple[str, Identity]]:
        from clverdict.drivers import discovery
        from clverdict.faultlist.identity import identity_of

        if on:
            return [(on, identity_of(discovery.find(on).device))]
        return [
            (f"{number}:{one.index_in_library}", identity_of(one.device))
            for number, found in enumerate(discovery.working())
            for one in found
        ]

    stamps = [(path, _stamp(path)) for path in (*registered.watched(), *libraries(), named_by_path(on or "") or "")]
    variables = sorted((name, value) for name, value in os.environ.items() if name not in ("_", "OLDPWD", "SHLVL"))
    return cached(("identities", on, stamps, variables, machine.boot()), list[tuple[str, Identity]], ask)


def _tested(entry: Entry, name: str, who: Identity) -> State:
    def run() -> State:
        from clverdict.jobs.verdicts import judge

        found = judge([Path(entry.reproducer)], [name], recorded=False).verdict
        return next((state for state, verdict in VERDICTS.items() if verdict == found), "unknown")

    return cached(("reproducer", Path(entry.reproducer).read_bytes(), who), State, run)  # type: ignore[arg-type]


def gate(on: str | None = None, lists: Sequence[Path] = (), features: Sequence[str] = (), test: bool = False) -> Report:
    report, known = Report(), entries(lists)
    if on == "reference":
        raise UserError("the reference is in no fault list; name a driver")
    if not (devices := _identities(on)):
        raise UserError("no OpenCL driver works here; `clverdict doctor` says why")
    for name, who in devices:
        answer, label = Answer(who, known), f"{who.platform} {who.version} ({who.device})"
        answer.entries = [
            (entry, _tested(entry, name, who) if test and state == "unknown" and entry.reproducer else state)
            for entry, state in answer.entries
            if not features or any(covers(one, entry.feature) or covers(entry.feature, one) for one in features)
        ]
        states = {feature: answer.state(feature) for feature in features or answer.features}
        report.features += [{"driver": label, "feature": feature, "state": state} for feature, state in states.items()]
        for entry in answer.faults:
            facts = KnownFault(entry.feature, entry.title, entry.evidence, entry.workaround)
            report.findings.append(worded(Finding(facts, driver=label)))
        unknown = [feature for feature, state in states.items() if state == "unknown"]
        if not answer.faults and (unknown or not states):
            report.findings.append(worded(Finding(NothingKnown(tuple(unknown)), driver=label)))
        overall: State = "known bad" if answer.faults else "unknown" if unknown or not states else "tested good"
        report.drivers.append(Row("", label, VERDICTS[overall], overall))
    return report
