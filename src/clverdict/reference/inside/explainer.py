"""Decides which findings are looked into. A launch without a new one costs no more than a look at its findings.

An unwritten value is often a finding only when the host reads it, many commands later. So a launch that leaves such
values in memory has that memory copied, once for each of its statements that makes them.
"""

from collections import Counter
from collections.abc import Hashable
from typing import TYPE_CHECKING

from clverdict.findings import Finding, Findings
from clverdict.reference.launch.launcher import Execution
from clverdict.reference.launch.prepared import Prepared
from clverdict.reference.registry import Objects

if TYPE_CHECKING:
    from clverdict.reference.inside.mementos import Mementos


class Explainer:
    def __init__(self, objects: Objects, known: Findings) -> None:
        self._objects, self._known = objects, known
        self._mementos: Mementos | None = None
        self._suspects = Counter[Hashable]()
        """For each kernel, the launches that may have left unwritten values."""

    def launch(self, execution: Execution) -> None:
        """It has just run, and its findings have not been filed."""
        fresh: dict[Hashable, Finding] = {}
        for one in execution.findings:
            if any(one.ends) and not one.scene and not self._known.knows(one, one.place):
                fresh.setdefault((one.rule, one.severity, one.place), one)
        if fresh and execution.prepared.tier != "judge" and not execution.prepared.way.code.variant.sampled:
            from clverdict.reference.inside import inquiry  # a run without findings never needs it

            inquiry.explain(self._objects, execution.prepared, list(fresh.values()), execution.findings)

    def with_shadows(self, prepared: Prepared) -> None:
        """It has just run in the full tier. Of many such launches of a kernel, ever fewer are searched."""
        if any(storage.has_origins for storage in prepared.outputs):
            self._suspects[key := (prepared.request.executable, prepared.request.signature.name)] += 1
            if self._suspects[key].bit_count() == 1:
                from clverdict.reference.inside.mementos import Mementos

                self._mementos = self._mementos or Mementos(self._objects)
                self._mementos.keep(prepared)

    def read_back(self, finding: Finding) -> None:
        """The host gets unwritten values."""
        if self._mementos:
            self._mementos.explain(finding)
