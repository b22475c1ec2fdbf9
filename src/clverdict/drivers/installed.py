"""Which drivers are registered, by the rules of the ICD loaders. It loads none of them."""

import os
import re
from pathlib import Path

from clverdict.system import registered
from clverdict.system.common import from_icd


def libraries() -> list[str]:
    return list(dict.fromkeys(entry.library for entry in registered.drivers() if entry.library))


def named_by_path(name: str) -> str | None:
    """The library, if DRIVER is the path of an `.icd` file or of a library."""
    path = Path(re.sub(r":\d+$", "", name))
    if not path.is_file() or not (os.path.dirname(name) or path.suffix == ".icd" or registered.is_library(path.name)):
        return None
    return from_icd(path).library if path.suffix == ".icd" else str(path.resolve())
