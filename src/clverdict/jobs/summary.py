"""From findings to a report: what the run as a whole leaves unjudged, and what the settings hide."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from clverdict.findings import Coverage, Finding
from clverdict.findings.facts import gaps
from clverdict.report.baseline import read_baseline
from clverdict.report.control import Filter, read_suppressions
from clverdict.report.origins import Sources
from clverdict.report.results import Report, verdict_of
from clverdict.report.words import worded
from clverdict.settings import Settings


def filter_of(settings: Settings) -> Filter:
    """Call it before any work is done, so that a mistake in the files that it reads shows at once."""
    suppressions = [one for name in settings.suppressions for one in read_suppressions(Path(name))]
    baseline = read_baseline(Path(settings.baseline)) if settings.baseline else None
    limit = None if settings.show_all else settings.max_findings
    return Filter(suppressions, settings.kernels, limit, baseline, not settings.show_all, Sources(Path.cwd()))


def debug_options(settings: Settings, on_reference: bool) -> list[str]:
    """Those with which `debug` runs a command as these settings did, and opens at a finding that they show."""
    values: list[tuple[str, object]] = [("--lock-step", settings.lock_step), ("--baseline", settings.baseline)]
    values += [("--suppressions", name) for name in settings.suppressions]
    values += [("--kernel", pattern) for pattern in settings.kernels]
    if on_reference:
        values += [("--on", "reference"), ("--like", settings.like)]
        values += [("--limit", f"{name}={value}") for name, value in settings.limits.items()]
    flags = ["--exact-pools"] if on_reference and settings.exact_pools else []
    return [*(word for option, value in values if value for word in (option, str(value))), *flags]


def idleness(coverage: Coverage, calls: int, missing_type: int = 0, may_pose: bool = False) -> Iterator[Finding]:
    """A run in which nothing was launched or transferred has judged nothing."""
    if not calls:
        yield Finding(gaps.NoCalls())
    elif not coverage.launches and not coverage.transfers:
        yield Finding(gaps.NoWork(missing_type, may_pose))


def summary(findings: Iterable[Finding], coverage: Coverage, wanted: Filter, idle: Iterable[Finding]) -> Report:
    """That nothing ran is beside the point where a fault is reported."""
    launched = tuple(sorted(coverage.kernels))
    unmatched = [
        Finding(gaps.NoSuchKernel(pattern, launched))
        for pattern in wanted.kernels
        if not any(fnmatchcase(kernel, pattern) for kernel in launched)
    ]
    said = [worded(finding) for finding in (*findings, *unmatched)]
    if verdict_of(wanted.select(said)) not in ("program-fault", "driver-fault"):
        said += map(worded, idle)
    hidden, known = wanted.count_hidden(said)
    return Report(wanted.select(said), coverage=coverage, hidden=hidden, hidden_by_baseline=known)
