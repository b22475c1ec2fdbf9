"""Decides which findings are looked into. A launch without a new one costs no more than a look at its findings."""

from collections.abc import Hashable

from clverdict.findings import Finding, Findings
from clverdict.reference.launch.launcher import Execution
from clverdict.reference.launch.prepared import Prepared
from clverdict.reference.registry import Objects
from clverdict.reference.storage import Storage


class Explainer:
    def __init__(self, objects: Objects, known: Findings) -> None:
        self._objects, self._known = objects, known
        self._last: tuple[Prepared, dict[Storage, int]] | None = None
        """The last launch, if it has met unwritten values, and the versions in which it has left its memory."""

    def _explain(self, prepared: Prepared, fresh: list[Finding], every: list[Finding], read: Storage | None) -> None:
        from clverdict.reference.inside.inquiry import explain  # a run without findings never needs it

        explain(self._objects, prepared, fresh, every, read)

    def launch(self, execution: Execution) -> None:
        """It has just run, and its findings have not been filed."""
        fresh: dict[Hashable, Finding] = {}
        for one in execution.findings:
            if any(one.ends) and not one.scene and not self._known.knows(one, one.place):
                fresh.setdefault((one.rule, one.severity, one.place), one)
        if fresh and _is_checked(execution.prepared):
            self._explain(execution.prepared, list(fresh.values()), execution.findings, None)

    def concluded(self, prepared: Prepared) -> None:
        self._last = None
        if prepared.tier == "full" and _is_checked(prepared):
            self._last = prepared, {storage: storage.version for _, storage in prepared.stored}

    def forget(self) -> None:
        self._last = None

    def read_back(self, finding: Finding, storage: Storage) -> None:
        """The host gets unwritten values. Their launch can be run again only while nothing has changed its memory."""
        if self._last:
            prepared, versions = self._last
            is_intact = all(one.version == version for one, version in versions.items())
            if is_intact and storage in prepared.outputs and finding.kernel == prepared.request.signature.name:
                self._explain(prepared, [finding], [], storage)


def _is_checked(prepared: Prepared) -> bool:
    """As opposed to the judge's further runs."""
    return prepared.tier != "judge" and not prepared.way.code.variant.sampled
