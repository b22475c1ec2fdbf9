"""The hooks behind `pytest --clverdict`: after each phase of a test, what the reference found is that test's."""

import warnings
from collections import Counter
from collections.abc import Generator
from pathlib import Path
from typing import Any

import msgspec
import pytest

from clverdict import outputs
from clverdict import settings as stored_settings
from clverdict.errors import UserError
from clverdict.findings import RULES
from clverdict.jobs import sidecar
from clverdict.jobs.summary import filter_of
from clverdict.pools.sitecustomize import ExactPools
from clverdict.report.results import JSON_REPORT, Report, WordedFinding
from clverdict.report.text import plain


class OpenCLWarning(UserWarning):
    """A finding that does not decide the verdict."""


def _ignored(node: pytest.Item | pytest.Collector) -> set[str]:
    rules = {rule for mark in node.iter_markers("clverdict_ignore") for rule in mark.args or RULES}
    if unknown := rules - RULES.keys():
        pytest.fail(f"clverdict_ignore: there is no rule {unknown.pop()!r}; `clverdict explain` lists them", False)
    return rules


class Checks:
    def __init__(self, config: pytest.Config) -> None:
        options, start = config.known_args_namespace, config.invocation_params.dir
        self._json: Path | None = options.clverdict_json and start / options.clverdict_json
        try:
            settings = stored_settings.load(config.rootpath)
            settings.baseline = (
                str(start / options.clverdict_baseline) if options.clverdict_baseline else settings.baseline
            )
            self._filter = filter_of(settings)
            if self._json:
                outputs.require_apart([self._json], filter(None, (settings.baseline, *settings.suppressions)))
                outputs.require_writable(self._json, JSON_REPORT)
            self._reference = sidecar.start(settings)
        except (UserError, OSError) as error:
            raise pytest.UsageError(f"clverdict: {error}") from None
        self._config, self._counts = config, Counter[str]()
        self._found: list[WordedFinding] = []
        """Of all tests, if they are to be written."""
        if settings.exact_pools is not False:
            (pools := ExactPools()).install()
            config.add_cleanup(pools.remove)
        patch = pytest.MonkeyPatch()
        config.add_cleanup(patch.undo)
        for name, value in self._reference.variables.items():
            patch.delenv(name, raising=False) if value is None else patch.setenv(name, value)
        self._reference.attach()

    def _errors(self, node: pytest.Item | pytest.Collector) -> list[WordedFinding]:
        """Takes the findings since the last time, and issues the warnings among them."""
        try:
            found = self._reference.take()
        except UserError as error:
            pytest.exit(f"clverdict: {error}", pytest.ExitCode.INTERNAL_ERROR)
        ignored = _ignored(node) if found else ()
        found = [one for one in found if one.rule not in ignored or one.blame == "nobody"]
        kept = self._filter.select(found)
        self._counts.update(one.severity for one in kept)
        self._counts["known"] += self._filter.count_hidden(found)[1] or 0
        self._found += self._filter._replace(limit=None).select(found) if self._json else ()
        if any(one.severity == "error" for one in kept):
            return kept
        line = (node.reportinfo()[1] or 0) if kept and isinstance(node, pytest.Item) else 0
        for one in kept:
            if one.severity == "warning":
                warnings.warn_explicit(OpenCLWarning(plain([one])), None, str(node.path), line + 1)
        return []

    def _phase(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        try:
            yield
        except (pytest.skip.Exception, pytest.xfail.Exception):
            if not (errors := self._errors(item)):
                raise
        except pytest.exit.Exception:
            raise
        except (Exception, pytest.fail.Exception) as failure:
            if errors := self._errors(item):
                failure.add_note(f"\nclverdict found what may be the cause:\n{plain(errors)}")
            raise
        else:
            errors = self._errors(item)
        if errors:
            pytest.fail(plain(errors), pytrace=False)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        return (yield from self._phase(item))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        return (yield from self._phase(item))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        return (yield from self._phase(item))

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """What a module does while it is imported is no test's fault."""
        report = yield
        try:
            text = plain(self._errors(collector))
        except (OpenCLWarning, pytest.fail.Exception) as error:
            text = str(error)
        if text and report.failed:
            report.sections.append(("clverdict", text))
        elif text:
            report.outcome, report.longrepr, report.result = "failed", text, []
        return report

    def pytest_sessionfinish(self) -> None:
        self._counts["calls"] += self._reference.calls
        report = Report(self._found)
        if (output := getattr(self._config, "workeroutput", None)) is not None:
            output["clverdict"], output["clverdict-report"] = dict(self._counts), report.to_json()
        elif self._json:
            outputs.write(self._json, report.to_json())

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Under xdist, each worker has a reference of its own."""
        output = getattr(node, "workeroutput", {})
        self._counts.update(output.get("clverdict", {}))
        self._found += msgspec.json.decode(output.get("clverdict-report", b"{}"), type=Report).findings

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        counts = (f"{self._counts[name]} {name}{'s' * (self._counts[name] != 1)}" for name in ("error", "warning"))
        known = "" if self._filter.baseline is None else f"; {self._counts['known']} hidden by the baseline"
        if self._counts["calls"]:
            terminalreporter.line(f"clverdict: {', '.join(counts)} on the reference{known}")
        else:
            terminalreporter.line(
                "clverdict: no OpenCL call reached the reference, so nothing was checked", yellow=True
            )
