"""SARIF 2.1.0, for code scanning."""

import json
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from clverdict import __version__
from clverdict.findings import RULES
from clverdict.report.origins import Sources, kernel_places
from clverdict.report.results import Place, Report, WordedFinding
from clverdict.report.text import printable

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
ROOT = "SRCROOT"
Json = dict[str, Any]


def _message(text: str) -> Json:
    """A single brace would begin a placeholder."""
    return {"text": printable(text).replace("{", "{{").replace("}", "}}")}


def _digest(*parts: object) -> str:
    return xxh3_64_hexdigest(ascii(parts).encode())


def _rule(name: str) -> Json:
    rule = RULES[name]
    advice = (rule.fix, rule.spec and f"Specification: {rule.spec}")
    return {
        "id": name,
        "shortDescription": _message(rule.summary),
        "fullDescription": _message(f"{rule.summary} {rule.edges}".strip()),
        "help": _message("\n".join(filter(None, advice)) or rule.summary),
        "properties": {"tags": ["opencl"], "blame": rule.blame},
    }


class _Run:
    def __init__(self, root: Path) -> None:
        self._root, self._sources = root, Sources(root)
        self.artifacts: dict[str, Json] = {}
        """The sources that no file holds."""

    def _file(self, name: str | Path) -> Json:
        path = Path(os.path.normpath(self._root / name))
        if path.is_relative_to(self._root):
            return {"uri": quote(os.fsencode(path.relative_to(self._root))), "uriBaseId": ROOT}
        return {"uri": path.as_uri()}

    def _location(self, finding: WordedFinding, place: Place) -> tuple[bool, Json]:
        """With whether it lies in a real file."""
        own = place.own if place.own.file else place
        line, column, text = own.line, own.column, own.text
        if own.file:
            artifact = self._file(own.file)
        else:
            uri = f"generated/{_digest(finding.source)}.cl"
            self.artifacts.setdefault(uri, {"location": {"uri": uri}, "contents": {"text": finding.source}})
            artifact = {"uri": uri, "index": list(self.artifacts).index(uri)}
        region: Json = {"startLine": max(line, 1)} | ({"startColumn": column} if column > 0 else {})
        region |= {"snippet": {"text": text}} if text else {}
        location: Json = {"physicalLocation": {"artifactLocation": artifact, "region": region}}
        location |= {"message": _message(place.label)} if place.label else {}
        if finding.kernel and not place.host:
            location["logicalLocations"] = [{"name": finding.kernel, "kind": "function"}]
        return "index" not in artifact, location

    def result(self, finding: WordedFinding, rule_index: int) -> Json:
        places = kernel_places(finding) + [place for place in finding.places if place.host]
        places = self._sources.located(replace(finding, places=places)).places
        found = sorted((self._location(finding, place) for place in places), key=lambda one: not one[0])
        found += (self._location(copy, place) for copy in finding.also for place in copy.places[:1])
        # Code scanning refuses a result without a location, so one about the whole run points at the root.
        first, *related = [one for _, one in found] or [{"physicalLocation": {"artifactLocation": self._file(".")}}]
        facts = {name: getattr(finding, name) for name in ("blame", "kernel", "line", "command", "call", "driver")}
        lines = [place.text.strip() for place in places if place.role in ("end", "launch") or not place.host] or [
            finding.title
        ]
        driver = [f"Driver: {finding.driver}"] if finding.driver else []
        effect = [f"Effect: {finding.effect}: {finding.evidence}"] if finding.effect else []
        return {
            "ruleId": finding.rule,
            "ruleIndex": rule_index,
            "level": finding.severity,
            "message": _message("\n".join([finding.message, *finding.details, *effect, *driver])),
            "locations": [first],
            "relatedLocations": [{"id": number} | one for number, one in enumerate(related, 1)],
            "occurrenceCount": max(finding.count, 1),
            "partialFingerprints": {"clverdict/v1": _digest(finding.rule, finding.kernel, finding.call, lines)},
            "properties": {name: value for name, value in facts.items() if value is not None},
        }


def log(report: Report, cwd: Path) -> bytes:
    """Paths count from `cwd`, which is also where the sources are looked for."""
    root = cwd.absolute()
    rules, run = sorted({finding.rule for finding in report.findings}), _Run(root)
    results = [run.result(finding, rules.index(finding.rule)) for finding in report.findings]
    whole = {
        "tool": {"driver": {"name": "clverdict", "version": __version__, "rules": [_rule(name) for name in rules]}},
        "invocations": [{"executionSuccessful": report.verdict != "inconclusive"}],
        "originalUriBaseIds": {ROOT: {"uri": root.as_uri().removesuffix("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "artifacts": list(run.artifacts.values()),
        "results": results,
        "properties": {"verdict": report.verdict},
    }
    text = json.dumps({"$schema": SCHEMA, "version": "2.1.0", "runs": [whole]}, indent=2, ensure_ascii=False)
    return text.encode(errors="replace") + b"\n"
