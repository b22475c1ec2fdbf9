"""Holds what a test makes clverdict print against a file in expected/. `pytest --regenerate` rewrites those files.

A file is named for a rule, or begins with one and a dot. Its first line names the test, so that it costs no run of its
own. The rest is the first whole report in that test that has the rule: a command's, or else that of a reference in
this process.
"""

import io
import re
from pathlib import Path

import pytest

from clverdict.findings import Coverage, Findings
from clverdict.jobs.summary import summary
from clverdict.report.control import Filter
from clverdict.report.text import Terminal

TESTS = Path(__file__).parent
FILES = sorted((TESTS / "expected").glob("*.txt"))
MASKS = {
    r"(?:Portable Computing Language|Defective) [\d.]+\S* \((?:[^()\n]|\([^()\n]*\))*\)": "DRIVER",
    r"\S+\.cltrace": "TRACE",
    r"\S*/pytest-\d+/(?:popen-gw\d+/)?[^/\s]+": "TMP",
    re.escape(f"{TESTS}/") + r"|\btests/": "",
    r"\S*/python[\d.]*\b": "python",
    r"(?<= -- ).*(?=\n\Z)": "COMMAND",
    r"(?<=command )\d+|(?<=#)\d+|(?<=None of )\d+": "N",
    r"    This is a known fault .*\n(?:    .*\n)*": "",
    r"\b0x[\da-f]{8,}\b": "ADDRESS",
    r"\b\d[\d.e-]* s\b": "N s",
}
"""What depends on the machine, the version of PyOpenCL or the shipped list of faults."""


def rule_of(file):
    return file.name.partition(".")[0]


def owner_of(file):
    return file.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")


OWNERS = {file: owner_of(file) for file in FILES}


def files_of(item):
    return [file for file, owner in OWNERS.items() if owner == f"{item.path.name}::{item.name}"]


def masked(text):
    for pattern, mask in MASKS.items():
        text = re.sub(pattern, mask, text)
    return text


def printed(findings):
    Terminal(out := io.StringIO(), is_brief=True).report(summary(findings, Coverage(), Filter(), []))
    return out.getvalue()


def pytest_addoption(parser):
    parser.addoption("--regenerate", action="store_true", help="run only the tests behind expected/, and rewrite that")


def pytest_collection_modifyitems(config, items):
    if config.getoption("regenerate"):
        items[:] = filter(files_of, items)


@pytest.fixture
def reports():
    """The text of each command that the test has run."""
    return []


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    if not (files := files_of(item)):
        return (yield)
    add, collections = Findings.add, {}

    def noting(self, *arguments):
        collections[id(self)] = self
        return add(self, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Findings, "add", noting)
        result = yield
    texts = [*item.funcargs.get("reports", ()), *map(printed, collections.values())]
    for file in files:
        text = next((text for text in texts if f"[{rule_of(file)}]" in text), None)
        assert text, f"the test reports no {rule_of(file)}"
        actual = f"# {OWNERS[file]}\n{masked(text)}"
        if item.config.getoption("regenerate"):
            file.write_text(actual, encoding="utf-8")
        assert actual == file.read_text(encoding="utf-8"), f"{file.name} differs; `pytest --regenerate` rewrites it"
    return result
