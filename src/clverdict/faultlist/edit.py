"""Enters the results of real runs in a list. The rest of the file, comments included, stays as it is."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec
import tomlkit

from clverdict import outputs
from clverdict.faultlist.model import Entry, Identity, read
from clverdict.faultlist.versions import Span, dotted, numbers


def _text(version: str) -> str:
    parts = [*dotted(version), 0]
    while len(parts) > 2 and not parts[-1]:
        parts.pop()
    return ".".join(map(str, parts))


def _pattern(who: Identity) -> str:
    """A run speaks only for the processor that it ran on, whatever each version of the driver puts around its name."""
    if not who.is_processor:
        return who.device
    model = re.sub(r"^(?:cpu|pthread|basic)-(?:[a-z\d_]+-)*| \(LLVM .*", "", who.device)
    return f"*{model}*"


def narrowed(entry: Entry, version: str, is_bad: bool) -> tuple[list[str], list[str]]:
    """The entry's bad and good ranges after one more run. Versions between two bad ones count as bad."""
    found = numbers(version)
    same, other = (entry.bad, entry.good) if is_bad else (entry.good, entry.bad)
    kept = []
    for text, span in zip(other, entry.spans(other), strict=True):  # a range that proves wrong falls back to its ends
        kept += (
            [end for end in text.split("..") if end.strip() and numbers(end) != found] if span.holds(found) else [text]
        )
    merged = list(same) if any(span.holds(found) for span in entry.spans(same)) else [*same, _text(version)]
    if is_bad:
        ordered, merged = sorted(merged, key=numbers), []
        for text in ordered:
            last, this = Span.parse(entry.platform, (merged or [text])[-1]), Span.parse(entry.platform, text)
            between = any(last.high < good.high and good.low < this.low for good in entry.spans(kept))
            if merged and not between and last.low[: last.branch] == this.low[: this.branch] and last.high < this.low:
                merged[-1] = f"{merged[-1].split('..')[0]}..{text.split('..')[-1]}"
            else:
                merged.append(text)
    return (merged, kept) if is_bad else (kept, merged)


def enter(
    path: Path,
    feature: str,
    title: str,
    runs: Sequence[tuple[Identity, bool]],
    workaround: str = "",
    reproducer: Path | None = None,
) -> None:
    """`runs` are devices, each with whether it has the fault. A platform gets an entry once one of its runs is bad."""
    entries = read(path) if path.exists() else []
    document = tomlkit.parse(path.read_text(encoding="utf-8-sig") if path.exists() else "format = 1\n")
    tables = document.setdefault("fault", tomlkit.aot())
    for who, is_bad in sorted(runs, key=lambda run: not run[1]):
        about = (index for index, one in enumerate(entries) if one.feature == feature and one.is_about(who))
        if not numbers(who.version) or ((index := next(about, None)) is None and not is_bad and title):
            continue
        if index is None:
            fields = {
                "feature": feature,
                "title": title,
                "platform": who.platform,
                "devices": [_pattern(who)],
                "os": who.os,
                "workaround": workaround,
                "reproducer": os.path.relpath(reproducer, path.parent) if reproducer else "",
            }
            fields = {name: value for name, value in fields.items() if value}
            entries.append(msgspec.convert(fields, Entry))
            table = tomlkit.item(fields)
            table.trivia.indent = "\n"
            tables.append(table)
            index = len(entries) - 1
        entries[index].bad, entries[index].good = narrowed(entries[index], who.version, is_bad)
        tables[index].update(bad=entries[index].bad, good=entries[index].good)
    outputs.write(path, tomlkit.dumps(document).encode())
