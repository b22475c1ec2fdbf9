"""The commands as Python functions. They print nothing, and raise `UserError` or `OSError` where a command exits 2."""

import os
from collections.abc import Sequence
from pathlib import Path

from clverdict import settings as stored_settings
from clverdict.errors import UserError
from clverdict.report.results import Report
from clverdict.settings import Settings

StrPath = str | os.PathLike[str]
Driver = int | StrPath
"""As `--on` takes it."""


def _words(command: Sequence[StrPath] | os.PathLike[str]) -> list[str]:
    """A string is one word, as in `subprocess`."""
    words = [command] if isinstance(command, str | os.PathLike) else command
    if not words:
        raise UserError("the command is empty")
    return [os.fspath(word) for word in words]


def _name(driver: Driver) -> str:
    return str(driver) if isinstance(driver, int) else os.fspath(driver)


def _names(on: Driver | Sequence[Driver]) -> list[str]:
    return [_name(on)] if isinstance(on, int | str | os.PathLike) else [_name(one) for one in on]


def _path(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path)


def _settings(given: Settings | None) -> Settings:
    return given or stored_settings.load(Path.cwd())


def check(command: Sequence[StrPath] | StrPath, *, settings: Settings | None = None, timeline: bool = False) -> Report:
    """Runs the command with the reference as its only platform, and reports the program's faults."""
    from clverdict.jobs.check import check

    return check(_words(command), _settings(settings), timeline)


def run(
    command: Sequence[StrPath] | StrPath,
    *,
    on: Driver | Sequence[Driver] = (),
    output: StrPath | None = None,
    settings: Settings | None = None,
    timeline: bool = False,
) -> Report:
    """Records the command on its driver and judges the recording, and a replay on each of `on`."""
    from clverdict.jobs.verdicts import run

    return run(_words(command), _names(on), _settings(settings), _path(output), timeline=timeline)


def record(command: Sequence[StrPath] | StrPath, output: StrPath, *, as_gpu: bool = False) -> int:
    """Writes the command's trace. Returns its exit status, or minus the signal that killed it."""
    from clverdict.jobs.capture import record

    if (status := record(_words(command), Path(output), as_gpu=as_gpu).status) is None:
        raise KeyboardInterrupt
    return status


def replay(
    trace: StrPath, output: StrPath, *, on: Driver, steps: bool = False, settings: Settings | None = None
) -> None:
    """Runs a trace's commands on a driver, and writes the result as a trace."""
    from clverdict.jobs.capture import replay

    replay(Path(trace), _name(on), Path(output), steps, _settings(settings).timeout)


def judge(
    traces: Sequence[StrPath] | StrPath,
    *,
    on: Driver | Sequence[Driver] = (),
    add_to: StrPath | None = None,
    settings: Settings | None = None,
    timeline: bool = False,
) -> Report:
    """The verdict on each trace, and on its replay on each of `on`."""
    from clverdict.jobs.verdicts import judge

    if not (paths := [Path(name) for name in _names(traces)]):
        raise UserError("there is no trace to judge")
    return judge(paths, _names(on), _settings(settings), add_to=_path(add_to), timeline=timeline)


def reduce(
    trace: StrPath,
    output: StrPath,
    *,
    on: Driver | None = None,
    seconds: float = 480.0,
    rename: bool = False,
    add_to: StrPath | None = None,
    settings: Settings | None = None,
) -> Report:
    """Shrinks the trace's first fault into a bundle in the folder `output`."""
    from clverdict.jobs.reduction import reduce

    driver = None if on is None else _name(on)
    return reduce(Path(trace), Path(output), driver, _settings(settings), seconds, rename, add_to=_path(add_to))


def probe(
    *,
    on: Driver | Sequence[Driver] = (),
    seconds: float = 60.0,
    seed: int = 0,
    families: Sequence[str] = (),
    output: StrPath | None = None,
    cluster: str | None = None,
    add_to: StrPath | None = None,
    variants_of: StrPath | None = None,
) -> Report:
    """Tests drivers with generated programs, each for `seconds`. The default is all that are installed."""
    from clverdict.jobs import probing

    plan = probing.Plan(_names(on), seconds, seed, _names(families), _path(output), cluster, add_to=_path(add_to))
    plan.lists, plan.trace = _settings(None).fault_lists, _path(variants_of)
    return probing.probe(plan)
