"""The names of features: a family, a slash, and what in it is wrong."""

import re


def feature_of_call(call: str) -> str:
    """For a command that moves data; empty for any other call."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "-", call.removeprefix("clEnqueue")).lower()
    if not call.startswith("clEnqueue") or not re.search("buffer|image", name):
        return ""
    return f"{'images' if 'image' in name else 'transfers'}/{name}"


def covers(wanted: str, feature: str) -> bool:
    """Whether the first is the second, or its family."""
    return f"{feature}/".startswith(f"{wanted}/")
