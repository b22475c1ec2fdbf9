"""Words for what a launch shows when it is run again: values, and whether a fault matters."""

from collections.abc import Iterable

from clverdict.findings.scene import Effect, Scene, Value
from clverdict.report.results import Launch
from clverdict.report.words.words import counted

OTHERWISE = {"order": "in another legal order", "garbage": "with other garbage"}


def values(read: Iterable[Value]) -> dict[str, str]:
    return {one.name: one.text for one in read}


def launch(scene: Scene) -> Launch:
    return Launch(scene.global_size, scene.local_size, scene.offset, values(scene.arguments))


def evidence(effect: Effect) -> str:
    otherwise = OTHERWISE[effect.tried]
    if not effect.changes:
        return f"the same bytes in {counted(effect.runs, 'run')} {otherwise}; a driver may still differ"
    if not effect.memory:
        return f"{otherwise}, it leads to a further fault"
    return f"{otherwise}, `{effect.memory}[{effect.index}]{effect.part}` is {effect.other} and not {effect.ours}"
