"""Writes a bundle's reproducers, each in the plainest form that can be proved."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from clverdict.api import calls as c
from clverdict.api.parameters import Record
from clverdict.api.records import Device, Process
from clverdict.reducing.bundle import c_source, python_source
from clverdict.reducing.bundle.proof import Proof, Prover
from clverdict.reducing.bundle.report import private
from clverdict.reducing.bundle.steps import Program
from clverdict.reducing.case import replace
from clverdict.reducing.oracle import Oracle
from clverdict.trace import file


def _anonymous(record: Record) -> Record:
    if isinstance(record, c.GetProgramBuildInfo) and isinstance(record.result, bytes):
        return replace(record, result=private(record.result.decode(errors="replace")).encode())
    if isinstance(record, Device):
        return replace(record, library=b"")
    return replace(record, loader=b"") if isinstance(record, Process) else record


def _forms(plain: Program, exact: Program, title: str) -> dict[str, Iterator[str]]:
    """`exact` keeps every host address as it was."""
    python = ((plain, False), (exact, False), (exact, True))
    return {
        "repro.c": (c_source.write(program, title) for program in (plain, exact)),
        "repro.py": (python_source.write(program, title, literally) for program, literally in python),
    }


def write(folder: Path, records: Iterable[Record], plain: Program, exact: Program, title: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    file.write(folder / "repro.cltrace", [list(map(_anonymous, records))])
    (folder / "CMakeLists.txt").write_text(c_source.CMAKE, encoding="utf-8", newline="\n")
    for name, forms in _forms(plain, exact, title).items():
        (folder / name).write_text(next(forms), encoding="utf-8", newline="\n")


def _first_proved(path: Path, forms: Iterable[str], prove: Callable[[], Proof]) -> Proof:
    """If there is none, the first form stays."""
    failures: dict[str, Proof] = {}
    for text in forms:
        if text not in failures:
            path.write_text(text, encoding="utf-8", newline="\n")
            if not (proof := prove()).failure:
                return proof
            failures[text] = proof
    text, proof = next(iter(failures.items()))
    path.write_text(text, encoding="utf-8", newline="\n")
    return proof


def prove(folder: Path, plain: Program, exact: Program, title: str, oracle: Oracle) -> list[Proof]:
    def one(name: str, forms: Iterator[str]) -> Proof:
        with tempfile.TemporaryDirectory(prefix="clverdict-", ignore_cleanup_errors=True) as scratch:
            prover = Prover(folder.resolve(), Path(scratch), oracle, plain.is_deliberate)
            run = prover.of_python if name == "repro.py" else lambda: prover.of_c(exact.constants)
            return _first_proved(folder / name, forms, run)

    all_forms = _forms(plain, exact, title)
    if plain.includes_files:  # they might be found on this machine, and on no other
        return [Proof(name, "its source includes files that only `repro.cltrace` holds") for name in all_forms]
    with ThreadPoolExecutor() as threads:
        return list(threads.map(one, all_forms, all_forms.values()))
