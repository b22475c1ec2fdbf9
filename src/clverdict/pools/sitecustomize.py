"""A pool rounds sizes up and recycles its blocks, which hides overruns and unwritten reads from OpenCL.

The pools that this puts in their place do neither. It runs in the application's own Python, of whatever version, so it
imports nothing of clverdict's, and PyOpenCL only when the application does.
"""

import importlib.util
import os
import sys
from typing import Any

TOOLS, POOLS = "pyopencl.tools", ("MemoryPool", "SVMPool")
EXACT_BITS = 26
"""The most that a bin's number has room for. Sizes up to 128 MiB are exact."""


def _exact(pool: Any) -> type:
    def initialise(self: Any, allocator: Any, leading_bits_in_bin_id: int = 4) -> None:
        pool.__init__(self, allocator, EXACT_BITS)
        self.stop_holding()

    return type(pool.__name__, (pool,), {"__init__": initialise, "__module__": pool.__module__})


class ExactPools:
    """A finder of modules, which lets the others find PyOpenCL's tools and then replaces their pools."""

    def __init__(self) -> None:
        self._replaced: dict[str, type] = {}
        self._is_asking = False

    def _replace(self, tools: Any) -> None:
        self._replaced = {name: getattr(tools, name) for name in POOLS if hasattr(tools, name)}
        vars(tools).update({name: _exact(pool) for name, pool in self._replaced.items()})

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != TOOLS or self._is_asking:
            return None
        self._is_asking = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_asking = False
        if spec:
            execute = spec.loader.exec_module

            def execute_and_replace(module: Any) -> None:
                execute(module)
                if module.__name__ == TOOLS:
                    self._replace(module)

            spec.loader.exec_module = execute_and_replace
        return spec

    def install(self) -> None:
        sys.meta_path.insert(0, self)
        if TOOLS in sys.modules:
            self._replace(sys.modules[TOOLS])

    def remove(self) -> None:
        sys.meta_path.remove(self)
        if self._replaced and TOOLS in sys.modules:
            vars(sys.modules[TOOLS]).update(self._replaced)


def _make_way() -> None:
    """For the `sitecustomize` that this one hides, if there is one."""
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    own = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__):
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, own)


if __name__ == "sitecustomize":
    ExactPools().install()
    _make_way()
