"""Parses the command line. Whatever a command needs is imported only once it is chosen."""

import argparse
import contextlib
import gc
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from clverdict import __version__
from clverdict.cli import process
from clverdict.errors import UserError
from clverdict.system import console

DRIVER_HELP = (
    "a number or part of a name from `clverdict drivers`, an .icd file or a library; DRIVER:N is its Nth device"
)
EPILOGUE = (
    """exit status: 0 clean, 1 program-fault, 2 a wrong call or our own failure, 3 driver-fault, 4 inconclusive"""
)
GC_THRESHOLD = 50_000
"""Imports and commands make many objects and few cycles, and the default would search them every 700."""
FULL_INSTALL = (
    "llvmlite",
    "ziglang",
    "numpy",
    "elftools",
    "tree_sitter",
    "tree_sitter_c",
    "clang_format",
    "tomlkit",
    "prompt_toolkit",
)


def _outputs(parser: argparse.ArgumentParser, pages: bool = True) -> None:
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the findings as JSON")
    for name, what in (
        (("html", "one self-contained page"), ("sarif", "SARIF 2.1.0"), ("junit", "JUnit XML")) if pages else ()
    ):
        parser.add_argument(f"--{name}", type=Path, metavar="FILE", help=f"also write {what}")


def _timeout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timeout", type=float, metavar="SECONDS", help="without progress, before work counts as hung (default 30)"
    )


def _hiding(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--suppressions", action="append", metavar="FILE", help="lines of RULE [KERNEL [LINE]] to leave out"
    )
    parser.add_argument(
        "--kernel", action="append", dest="kernels", metavar="PATTERN", help="report only on these kernels"
    )
    parser.add_argument("--baseline", metavar="FILE", help="hide the findings that an earlier --json FILE holds")


def _control(parser: argparse.ArgumentParser) -> None:
    _outputs(parser)
    _timeout(parser)
    _hiding(parser)
    parser.add_argument("--max-findings", type=int, metavar="N", help="report at most N findings (default 100)")
    parser.add_argument(
        "--all", dest="show_all", action="store_const", const=True, help="report every finding by itself and in full"
    )
    parser.add_argument("--stop-at-first", action="store_const", const=True, help="stop at the program's first error")
    parser.add_argument("--launches", type=int, metavar="N", help="judge only the first N launches of each kernel")


def _on(parser: argparse.ArgumentParser, what: str, many: bool = True, required: bool = False) -> None:
    repeated = {"action": "append", "default": []} if many else {}
    parser.add_argument("--on", metavar="DRIVER", required=required, help=f"{what}: {DRIVER_HELP}", **repeated)  # type: ignore[arg-type]


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="clverdict", description="Is it my OpenCL bug or the driver's?", epilog=EPILOGUE)
    top.add_argument("--version", action="version", version=f"clverdict {__version__}")
    commands = top.add_subparsers(dest="name", required=True, metavar="COMMAND")

    def command(name: str, summary: str, application: bool = False) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        if application:
            sub.usage = f"clverdict {name} [options] -- COMMAND..."
            sub.add_argument(
                "command", nargs=argparse.REMAINDER, metavar="COMMAND", help="the application and its arguments"
            )
        return sub

    run = command("run", "record a command on its driver and say whose fault a wrong result is", True)
    run.add_argument("-o", dest="output", type=Path, metavar="FILE", help="keep the trace here")
    check = command("check", "run a command on the reference and report the program's faults", True)
    check.add_argument(
        "--like",
        metavar="DEVICE",
        help="be like a profile from `clverdict profiles`, a .toml file, a trace or a driver",
    )
    check.add_argument(
        "--limit",
        action="append",
        metavar="NAME=VALUE",
        help="set local-memory, group-size, sub-group-size, vendor or another limit",
    )
    check.add_argument(
        "--app-status", action="store_true", help="exit with the application's status, whatever the verdict"
    )
    check.add_argument(
        "--skip-rest", action="store_const", const=True, help="with --launches: do not run the other launches at all"
    )
    check.add_argument(
        "--exact-pools", action="store_const", const=True, help="check the arrays of PyOpenCL's memory pools one by one"
    )
    record = command("record", "write a command's calls and data to a trace", True)
    for sub in (run, record):
        sub.add_argument(
            "--as-gpu", action="store_const", const=True, help="show the application a CPU device as a GPU"
        )
    replay = command("replay", "run a trace on a driver; the result is a trace too")
    _on(replay, "where to run it", many=False, required=True)
    replay.add_argument(
        "--steps", action="store_true", help="read memory back after each command, to find the first wrong one"
    )
    for sub in (record, replay):
        sub.add_argument("-o", dest="output", type=Path, required=True, metavar="FILE", help="the trace to write")
        _timeout(sub)
    judge = command("judge", "give the verdict on traces, and on their replays")
    judge.add_argument("traces", nargs="+", type=Path, metavar="TRACE")
    for sub in (run, judge):
        _on(sub, "also replay there")
        sub.add_argument(
            "--budget", type=float, metavar="SECONDS", help="limit the reference's time; the rest is not covered"
        )
    for sub in (run, check, judge):
        sub.add_argument(
            "--lock-step", type=int, metavar="WIDTH", help="take so many neighbouring work-items to run in step"
        )
        _control(sub)
    debug = command("debug", "step through a launch in both directions, from its first finding", True)
    debug.usage = "clverdict debug [options] TRACE\n       clverdict debug [options] -- COMMAND..."
    debug.add_argument("-x", dest="script", type=Path, metavar="FILE", help="read the debugger's commands from here")
    debug.add_argument("--input", type=Path, metavar="FILE", help="the application's standard input")
    debug.add_argument("--on", choices=["reference"], help="run the application there, as `check` does")
    as_check = "as for `check`; it implies --on reference"
    debug.add_argument("--like", metavar="DEVICE", help=as_check)
    debug.add_argument("--limit", action="append", metavar="NAME=VALUE", help=as_check)
    debug.add_argument("--exact-pools", action="store_const", const=True, help=as_check)
    debug.add_argument("--as-gpu", action="store_const", const=True, help="as for `run`")
    debug.add_argument("--lock-step", type=int, metavar="WIDTH", help="as for `run`")
    debug.add_argument("--process", type=int, metavar="N", help="look at this process of the trace; the first is 0")
    _timeout(debug)
    _hiding(debug)
    show = command("show", "list the calls, programs and data in a trace")
    show.add_argument("--calls", action="append", default=[], metavar="PATTERN", help="only these, as in 'clEnqueue*'")
    show.add_argument("--commands", metavar="FIRST[-LAST]", help="only these numbers")
    show.add_argument("--all", action="store_true", help="with the queries")
    show.add_argument("--jsonl", action="store_true", help="print JSON Lines")
    show.add_argument("--extract", type=Path, metavar="FOLDER", help="write the sources, and the data as .npy files")
    reduce = command("reduce", "shrink a trace's first fault into a report for the vendor")
    _on(reduce, "where the fault is, if not where it was recorded", many=False)
    reduce.add_argument(
        "-o", dest="output", type=Path, required=True, metavar="FOLDER", help="where to write the bundle"
    )
    reduce.add_argument(
        "--for",
        dest="seconds",
        type=float,
        default=480,
        metavar="SECONDS",
        help="stop shrinking after this long (default 480)",
    )
    reduce.add_argument("--rename", action="store_true", help="replace the kernel's identifiers")
    for sub in (replay, show, reduce):
        sub.add_argument("trace", type=Path, metavar="TRACE")
    probe = command("probe", "test drivers with generated programs")
    _on(probe, "what to test (default: all installed)")
    probe.add_argument(
        "--for", dest="seconds", type=float, default=60, metavar="SECONDS", help="for each driver (default 60)"
    )
    probe.add_argument("--seed", type=int, default=0, metavar="N")
    probe.add_argument("--family", action="append", default=[], metavar="NAME", help="only these generators")
    probe.add_argument(
        "-o", dest="output", type=Path, metavar="FOLDER", help="keep the campaign and a bundle for each fault; resumes"
    )
    probe.add_argument(
        "--from", dest="trace", type=Path, metavar="TRACE", help="test with variants of this application's own kernels"
    )
    probe.add_argument("--emit", type=Path, metavar="FOLDER", help="only write the tests, as traces")
    probe.add_argument("--cluster", metavar="ADDRESS", help="spread the work over this Dask scheduler's workers")
    for sub in (judge, reduce, probe):
        sub.add_argument("--add-to", type=Path, metavar="LIST", help="enter the results in this fault list")
    gate = command("gate", "say whether a driver has known faults")
    _on(gate, "what to ask about (default: all installed)", many=False)
    for sub in (run, judge, reduce, probe, gate):
        sub.add_argument("--list", action="append", dest="fault_lists", metavar="FILE", help="a further fault list")
    gate.add_argument("--feature", action="append", default=[], metavar="NAME", help="only these features")
    gate.add_argument("--test", action="store_true", help="run the reproducers on an unknown version, once")
    gate.add_argument("--header", type=Path, metavar="FILE", help="only write the lists as a C header")
    for sub in (reduce, probe):
        _timeout(sub)
    for sub in (reduce, probe, gate):
        _outputs(sub, pages=False)
    command("recorder", "write clverdict-record, which records where there is no Python").add_argument(
        "-o", dest="output", type=Path, required=True, metavar="FOLDER", help="where to write it, for both systems"
    )
    command("drivers", "list the installed drivers")
    command("profiles", "list the devices that `check --like` knows").add_argument("profile", nargs="?", metavar="NAME")
    command("doctor", "say why a driver does not load")
    command("explain", "describe a rule").add_argument("rule", nargs="?", metavar="RULE")
    return top


def execute(arguments: Sequence[str]) -> int:
    options = (top := parser()).parse_args(arguments)
    if options.name == "debug" and options.command[:1] != ["--"]:
        if not options.command:
            top.error("debug needs a trace, or a command after --")
        trace, before = options.command[0], arguments[: -len(options.command)]
        options = top.parse_args([*before, *options.command[1:]])  # options may follow it
        if options.command:
            top.error("debug takes one trace, or a command after --")
        options.trace = Path(trace)
    elif "command" in options:
        options.command = options.command[options.command[:1] == ["--"] :]
        if not options.command:
            top.error(f"{options.name} needs a command to run, after --")
    try:
        from clverdict.cli.commands import COMMANDS

        status = COMMANDS[options.name](options)
        sys.stdout.flush()
        return status
    except ModuleNotFoundError as error:
        if (error.name or "").split(".")[0] not in FULL_INSTALL:
            raise
        problem = (
            f"this needs the full install, and {error.name} is missing. Record or replay here, and judge elsewhere"
        )
    except UserError as error:
        problem = str(error)
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
    except MemoryError:
        problem = "out of memory"
    except KeyboardInterrupt:
        problem = "interrupted"
    print(f"clverdict: {problem}", file=sys.stderr)
    return 2


def main() -> NoReturn:
    gc.set_threshold(GC_THRESHOLD)
    process.guard_streams()
    process.catch_signals()
    try:
        status = execute(sys.argv[1:])
    except Exception:
        sys.excepthook(*sys.exc_info())
        print("clverdict: this is a failure of clverdict itself; please report it", file=sys.stderr)
        status = 2
    process.put_off_signals(math.inf)
    if frontend := sys.modules.get("clverdict.compiler.frontend"):
        getattr(frontend, "abandon_builds", list)()  # a thread may still be importing it
    with contextlib.suppress(OSError):  # it has been reported
        sys.stdout.flush()
    sys.stderr.flush()
    console.exit_at_once(status)  # tearing down LLVM takes longer than a small check
