"""`pytest --clverdict`. pytest loads this for every suite, so without the flag it imports nothing more."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("clverdict")
    group.addoption(
        "--clverdict",
        action="store_true",
        help="run OpenCL on clverdict's reference, and fail each test that breaks a rule",
    )
    group.addoption("--clverdict-baseline", metavar="FILE", help="hide the findings that this JSON report holds")
    group.addoption("--clverdict-json", metavar="FILE", help="write all tests' findings, as a later run's baseline")


def _start(config: pytest.Config) -> None:
    if not config.pluginmanager.has_plugin("clverdict-checks"):
        from clverdict.pytest_checks import Checks

        config.pluginmanager.register(Checks(config), "clverdict-checks")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """An ICD loader reads the environment once, and a `conftest.py` may already use OpenCL."""
    if early_config.known_args_namespace.clverdict:
        _start(early_config)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "clverdict_ignore(*rules): the test may break these rules, or any if none is named"
    )
    if config.getoption("clverdict"):
        _start(config)
