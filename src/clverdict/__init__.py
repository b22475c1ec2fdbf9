"""Is it my OpenCL bug or the driver's?

Each name is imported when it is first used, so `import clverdict` loads nothing else.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"
__all__ = [
    "Finding",
    "Report",
    "Settings",
    "UserError",
    "check",
    "gate",
    "judge",
    "probe",
    "record",
    "reduce",
    "replay",
    "run",
]
_HOMES = dict.fromkeys(("check", "record", "replay", "run"), "functions")
_HOMES |= {"Finding": "findings", "Report": "findings", "Settings": "settings", "UserError": "errors"}
_HOMES |= {"gate": "faultlist.gate"}


class _CallablePackage(ModuleType):
    """`judge`, `reduce` and `probe` name both a function and a subpackage.

    Importing a subpackage binds it here, over any function. So the subpackage itself stands for the function, and
    both `clverdict.judge(...)` and `clverdict.judge.audit` work, in any order of imports.
    """

    @property
    def __wrapped__(self) -> Any:
        return getattr(import_module(f"{__name__}.functions"), self.__name__.rpartition(".")[2])

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.__wrapped__(*arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        return import_module, (self.__name__,)


if TYPE_CHECKING:
    from clverdict.errors import UserError
    from clverdict.faultlist.gate import gate
    from clverdict.findings import Finding, Report
    from clverdict.functions import check, judge, probe, record, reduce, replay, run
    from clverdict.settings import Settings
else:
    for _name in ("judge", "probe", "reduce"):
        import_module(f"{__name__}.{_name}").__class__ = _CallablePackage

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
