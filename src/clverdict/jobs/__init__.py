"""What the commands do, as functions. They wire the packages together, and present nothing."""

from collections.abc import Callable, Iterable
from pathlib import Path

from clverdict.drivers.processes import signal_name
from clverdict.findings import Finding, control
from clverdict.settings import Settings

Progress = Callable[[str], None]
REFERENCE = "reference"


def silent(message: str) -> None:
    """Shows no progress."""


def selector(settings: Settings) -> Callable[[Iterable[Finding]], list[Finding]]:
    """Reads the suppressions at once, so that a mistake in them shows before any work is done."""
    suppressions = [one for name in settings.suppressions for one in control.read_suppressions(Path(name))]
    return lambda findings: control.select(findings, suppressions, settings.kernels, settings.max_findings)


def about_the_application(status: int | None, calls: int, hint: str = "") -> list[Finding]:
    found = []
    if status:
        how = f"was killed by {signal_name(-status)}" if status < 0 else f"exited with status {status}"
        found.append(Finding(rule="app-failed", message=f"the application {how}", details=[hint] if hint else []))
    if not calls:
        found.append(Finding(rule="not-judged", message="the application made no OpenCL call through clverdict"))
        found[-1].details = ["It may link a driver directly, not an ICD loader, or clear OCL_ICD_VENDORS."]
    return found
