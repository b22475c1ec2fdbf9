"""Makes PyOpenCL's memory pools give out buffers that can be checked. Only on request does it enter an application."""

import os
from pathlib import Path


def variables() -> dict[str, str]:
    """With these in its environment, a Python process runs `sitecustomize.py` as it starts."""
    return {"PYTHONPATH": os.pathsep.join(filter(None, (str(Path(__file__).parent), os.environ.get("PYTHONPATH"))))}
