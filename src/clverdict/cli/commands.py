"""Each command: from options to a job, and from its result to output and an exit status."""

import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import msgspec

from clverdict import outputs
from clverdict import settings as stored_settings
from clverdict.cli import files, process
from clverdict.errors import UserError
from clverdict.findings import RULES
from clverdict.findings.outcomes import EXIT_STATUS
from clverdict.report.results import Report
from clverdict.report.text import Terminal, printable, table
from clverdict.settings import Settings

COMMANDS: dict[str, Callable[[Namespace], int]] = {}
PRESENTING_SECONDS = 5.0
"""An interrupt is ignored for this long while the results go out."""


def _command(function: Callable[[Namespace], int]) -> Callable[[Namespace], int]:
    COMMANDS[function.__name__] = function
    return function


def _settings(options: Namespace) -> Settings:
    """Also makes sure that the outputs can be written and destroy nothing, before any work is done."""
    stored = stored_settings.load(Path.cwd())
    values = msgspec.structs.asdict(stored)
    given = {name: value for name in values if (value := vars(options).get(name)) is not None}
    pairs = (word.partition("=") for word in vars(options).get("limit") or ())
    given["limits"] = stored.limits | {name: value for name, _, value in pairs}
    given |= {name: values[name] + given.get(name, []) for name in ("suppressions", "fault_lists")}
    try:
        settings = Settings(**values | given)
    except ValueError as error:
        raise UserError(str(error)) from None
    files.require_safe(options, settings)
    return settings


def _present(options: Namespace, terminal: Terminal, report: Report) -> int:
    process.put_off_signals(PRESENTING_SECONDS)
    try:
        terminal.report(report)
        sys.stdout.flush()
    finally:
        files.write_reports(options, report)
    return EXIT_STATUS[report.verdict]


def _as_shell_status(status: int) -> int:
    return 128 - status if status < 0 else status


@_command
def check(options: Namespace) -> int:
    from clverdict.jobs.check import check

    settings = _settings(options)
    terminal = Terminal(sys.stderr, is_brief=not settings.show_all)
    report = check(options.command, settings, bool(options.html), terminal.tell)
    status = _present(options, terminal, report)
    return _as_shell_status(report.app_status) if options.app_status and report.app_status is not None else status


@_command
def run(options: Namespace) -> int:
    from clverdict.jobs.verdicts import run

    settings = _settings(options)
    terminal = Terminal(sys.stderr, is_brief=not settings.show_all)
    report = run(
        options.command, options.on, settings, options.output, terminal.progress, bool(options.html), terminal.tell
    )
    return _present(options, terminal, report)


@_command
def judge(options: Namespace) -> int:
    from clverdict.jobs.verdicts import judge

    settings, errors = _settings(options), Terminal(sys.stderr)
    report = judge(options.traces, options.on, settings, errors.progress, options.add_to, timeline=bool(options.html))
    errors.progress("")
    return _present(options, Terminal(sys.stdout, is_brief=not settings.show_all), report)


@_command
def debug(options: Namespace) -> int:
    from clverdict.cli.debugger import debug

    debug(options, _settings(options))
    return 0


@_command
def reduce(options: Namespace) -> int:
    from clverdict.jobs.reduction import reduce

    errors = Terminal(sys.stderr)
    report = reduce(
        options.trace,
        options.output,
        options.on,
        _settings(options),
        options.seconds,
        options.rename,
        errors.progress,
        options.add_to,
    )
    errors.progress("")
    return _present(options, Terminal(sys.stdout), report)


@_command
def probe(options: Namespace) -> int:
    from clverdict.jobs import probing

    settings = _settings(options)
    plan = probing.Plan(
        options.on,
        options.seconds,
        options.seed,
        options.family,
        options.output,
        options.cluster,
        options.timeout or probing.TIMEOUT,
        options.add_to,
        settings.fault_lists,
        options.trace,
    )
    if options.emit:
        print(f"wrote {len(probing.emit(plan, options.emit))} traces to {options.emit}")
        files.write_reports(options, Report())
        return 0
    errors = Terminal(sys.stderr)
    report = probing.probe(plan, errors.progress)
    errors.progress("")
    return _present(options, Terminal(sys.stdout), report)


@_command
def gate(options: Namespace) -> int:
    lists = [Path(name) for name in _settings(options).fault_lists]
    if options.header:
        from clverdict.faultlist import header
        from clverdict.faultlist.gate import entries

        outputs.require_writable(options.header, files.HEADER)
        outputs.write(options.header, header.write(entries(lists)).encode())
        return 0
    from clverdict.jobs.gating import gate

    return _present(options, Terminal(sys.stdout), gate(options.on, lists, options.feature, options.test))


@_command
def record(options: Namespace) -> int:
    from clverdict.jobs.capture import record

    settings, had_one = _settings(options), outputs.holds_anything(options.output)
    patience = options.timeout and (lambda process, calls, seconds: seconds < settings.timeout)
    status, is_empty, lost = record(options.command, options.output, settings.timeout, patience, settings.as_gpu)
    if status is None:
        raise KeyboardInterrupt
    for one in lost:
        print(printable(f"clverdict: the trace is incomplete: {one.reason}"), file=sys.stderr)
    if is_empty:
        result = f"{options.output} is left as it was" if had_one else "the trace is empty"
        print(f"clverdict: the application made no OpenCL call through clverdict, so {result}", file=sys.stderr)
        return EXIT_STATUS["inconclusive"]
    return _as_shell_status(status)


@_command
def recorder(options: Namespace) -> int:
    from clverdict.jobs.capture import write_recorders

    Terminal(sys.stdout).write(*(printable(str(path)) for path in write_recorders(options.output)))
    return 0


@_command
def replay(options: Namespace) -> int:
    from clverdict.jobs.capture import replay

    replay(options.trace, options.on, options.output, options.steps, _settings(options).timeout)
    return 0


@_command
def show(options: Namespace) -> int:
    from clverdict.report import listing

    wanted = listing.Filter.parse(options.calls, options.commands, options.all)
    lines = (
        listing.extract(options.trace, wanted, options.extract)
        if options.extract
        else listing.lines(options.trace, wanted, options.jsonl)
    )
    for line in lines:
        print(line)
        if process.output_is_unread() and not options.extract:
            break
    return 0


@_command
def drivers(options: Namespace) -> int:
    from clverdict.drivers import discovery, installed

    rows = [("reference", "clverdict's own checking platform", "")]
    working = discovery.working()
    for number, found in enumerate(working):
        rows += [
            (
                f"{number}:{one.index_in_library}" if len(found) > 1 else str(number),
                one.label,
                f"{one.library.bits}-bit, {one.library.name}",
            )
            for one in found
        ]
    Terminal(sys.stdout).write(*map(printable, table(rows)))
    if broken := len(installed.libraries()) - len(working):
        print(f"{broken} more installed, but not working; `clverdict doctor` says why", file=sys.stderr)
    return 0


@_command
def profiles(options: Namespace) -> int:
    from clverdict.reference.likeness import shipped

    known = shipped()
    if not options.profile:
        rows = [(name, one.about) for name, one in known.items()]
    elif one := known.get(options.profile):
        rows = [("about", one.about), ("source", one.source), ("version", one.version)]
        rows += [(name, str(value)) for name, value in one.limits.items()]
        rows += [(name, " ".join((getattr(one, name) or "").split())) for name in ("extensions", "features")]
    else:
        raise UserError(f"there is no profile {options.profile!r}; `clverdict profiles` lists them")
    Terminal(sys.stdout).write(*table(rows))
    return 0


@_command
def doctor(options: Namespace) -> int:
    from clverdict.jobs.doctor import examine

    results = list(examine())
    Terminal(sys.stdout).write(*(printable(f"{'ok     ' if fine else 'PROBLEM'}  {text}") for fine, text in results))
    return 0 if all(fine for fine, _ in results) else EXIT_STATUS["inconclusive"]


@_command
def explain(options: Namespace) -> int:
    terminal = Terminal(sys.stdout)
    if not options.rule:
        terminal.write(*table([(name, rule.summary) for name, rule in RULES.items()]))
    elif options.rule in RULES:
        terminal.explain(options.rule)
    else:
        raise UserError(f"there is no rule {options.rule!r}; `clverdict explain` lists them")
    return 0
