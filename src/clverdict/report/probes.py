"""Titles for what `probe` finds. A generated kernel's name means nothing to a user, so they say what it tests."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from clverdict.findings.facts.driver import Manner
from clverdict.report.results import WordedFinding

EFFECTS = {
    "crash": "crashes the driver",
    "hang": "hangs the driver",
    "build-failure": "does not build",
    "wrong-printf": "prints the wrong text",
}
MANNERS: dict[Manner, str] = {
    "sign-of-zero": "gives a zero of the wrong sign",
    "inaccurate": "is less accurate than it must be",
}
NAMED_BY_FEATURE = {"launches": "a launch with {}", "printf": "printf with {}", "order": "a chain of {}"}
ALL_WIDTHS = {1, 2, 3, 4, 8, 16}


def _joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def _types(overloads: Iterable[tuple[str, int]]) -> str:
    widths = defaultdict[str, set[int]](set)
    for kind, lanes in sorted(overloads):
        widths[kind].add(lanes)
    names = list[str]()
    for kind, held in widths.items():
        each = [kind + str(lanes) * (lanes > 1) for lanes in sorted(held)]
        names += [f"{kind}n"] if held == ALL_WIDTHS else [f"vectors of {kind}"] if held == ALL_WIDTHS - {1} else each
    return _joined(names)


def title(
    finding: WordedFinding, feature: str, manner: Manner, subjects: Sequence[str], overloads: Iterable[tuple[str, int]]
) -> str:
    area, _, what = feature.partition("/")
    effect = EFFECTS.get(finding.rule) or MANNERS.get(manner, "gives wrong results")
    if finding.blame != "driver":
        effect = "may be the driver's fault"
    if area == "built-ins":
        return f"{what} {effect} for {_types(overloads)}"
    if area == "calls" and " with " in what:
        return f"with {_joined(subjects)}, {finding.title}"
    if finding.rule == "wrong-status":
        return finding.title
    if area in NAMED_BY_FEATURE:
        return f"{NAMED_BY_FEATURE[area].format(what.replace('-', ' '))} {effect}"
    if area in ("compilers", "groups"):
        return f"a kernel with {_joined(subjects) or 'plain arithmetic'} {effect}"
    what = f"kernel {what}" if area == "variants" else what
    subject = what if finding.kernel or finding.rule == "build-failure" else finding.call
    return f"{subject}{f' with {_joined(subjects)}' * bool(subjects)} {effect}"


def example(source: str, values: Sequence[str]) -> str:
    """`values` are the operands, the actual result and the expected one."""
    *operands, actual, expected = values
    given = ", ".join(f"{name} = {value}" for name, value in zip("abc", operands, strict=False))
    return f"For example, `{source}` with {given} gives {actual}, where the reference gives {expected}."


def summary(known: Sequence[bool]) -> str:
    """Of faults that are each known or not."""
    return f"{known.count(False)} new, {known.count(True)} known" if known else ""
