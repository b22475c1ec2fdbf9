"""The settings that the commands share, and their place in `pyproject.toml`."""

import tomllib
from pathlib import Path

import msgspec
from msgspec import Struct, field

from clverdict.errors import UserError


class Settings(Struct, kw_only=True, rename="kebab", forbid_unknown_fields=True):
    timeout: float = 30.0
    """Seconds without progress after which a work-group or a driver's call is taken not to end."""
    budget: float | None = None
    """Seconds that the reference may spend on judging."""
    like: str | None = None
    """The device that the reference is to be like: a shipped profile, a `.toml` file, a trace or a driver."""
    limits: dict[str, int | str] = field(default_factory=dict)
    """Single limits of the reference's device, which override those of `like`."""
    as_gpu: bool = False
    """A recorded application is told that each CPU device is a GPU."""
    lock_step: int = 0
    """So many neighbouring work-items may be taken to run in step; 0 for none."""
    suppressions: list[str] = field(default_factory=list)
    fault_lists: list[str] = field(default_factory=list)
    """Those in which a driver's fault is looked up, beside the shipped one."""
    kernels: list[str] = field(default_factory=list)
    """Patterns for the kernels to report on; empty for all."""
    max_findings: int | None = 100
    baseline: str | None = None
    """An earlier JSON report, whose findings are hidden."""
    show_all: bool = field(default=False, name="all")
    """Every finding is reported by itself and in full, however many there are."""
    stop_at_first: bool = False
    """The work ends at the first error of the program's that is not hidden."""
    launches: int | None = None
    """Only so many launches of each kernel are judged."""
    skip_rest: bool = False
    """Under `check`, the other launches do not run at all."""
    exact_pools: bool | None = None
    """PyOpenCL's memory pools neither round sizes up nor recycle. None is yes for pytest, and no for `check`."""

    def __post_init__(self) -> None:
        too_few = self.max_findings is not None and self.max_findings < 1
        if too_few or not (self.timeout > 0 and (self.budget or 0) >= 0):
            raise ValueError("timeout and max-findings must be positive, and budget not negative")
        if self.launches is not None and self.launches < 1:
            raise ValueError("launches must be positive")
        if self.skip_rest and self.launches is None:
            raise ValueError("skip-rest needs launches, which says how many to run")
        if self.lock_step not in (0, 2, 4, 8, 16, 32, 64, 128):
            raise ValueError("lock-step must be a power of two from 2 to 128")


class _Tools(Struct):
    clverdict: Settings = field(default_factory=Settings)


class _Project(Struct):
    tool: _Tools = field(default_factory=_Tools)


def load(start: Path) -> Settings:
    """From `[tool.clverdict]` of the nearest `pyproject.toml`. Its paths count from that file."""
    path = next((found for folder in (start, *start.parents) if (found := folder / "pyproject.toml").is_file()), None)
    if not path:
        return Settings()
    try:
        settings = msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), _Project).tool.clverdict
    except (ValueError, msgspec.ValidationError) as error:
        raise UserError(f"{path}: {error}") from None
    settings.suppressions = [str(path.parent / name) for name in settings.suppressions]
    settings.fault_lists = [str(path.parent / name) for name in settings.fault_lists]
    settings.baseline = settings.baseline and str(path.parent / settings.baseline)
    if settings.like and (path.parent / settings.like).is_file():
        settings.like = str(path.parent / settings.like)
    return settings
