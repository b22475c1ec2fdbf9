"""Turns optimised code for one work-item into code for a gang of eight, which run in step in vector registers.

The gang computes exactly what its work-items would, one after another, unless they race; and the checks, which are
widened with the rest, find every race. Code that cannot be widened raises `Narrow`, and stays as it is.

| module | job |
|---|---|
| `listing` | Reads LLVM's text. |
| `regions` | Orders the blocks, so that one pass through them serves all paths. |
| `shapes` | Finds which values are the same in all lanes, or differ by a constant step, and where lanes part. |
| `values`, `arithmetic`, `runs`, `memory`, `widening` | Write the gang's code. |
"""

WIDTH = 8


class Narrow(Exception):
    """The kernel does something that is done for one work-item at a time."""
