"""A unit's declarations are held against another's definitions."""

import pytest
from host_rig import Host

from clverdict.api import calls as c
from clverdict.api.parameters import Data

TABLE, FUNCTION = "constant short it[4] = {1, 2, 3, 4};", "float it(global float *i8, int n) { return i8[n]; }"
PAIR = "typedef struct { int a; float b[40]; } pair;"


@pytest.mark.parametrize(
    ("definition", "declaration", "use", "differs"),
    [
        (TABLE, "extern constant short it[4];", "it[1]", False),
        (TABLE, "extern constant short it[];", "it[1]", False),
        (TABLE, "extern constant int it[];", "it[1]", True),
        (TABLE, "extern constant short it[2];", "it[1]", True),
        ("constant int it[400] = {1};", "extern constant int it[400];", "it[1]", False),
        (PAIR + "constant pair it = {1, {2}};", PAIR + "extern constant pair it;", "it.a", False),
        (FUNCTION, "float it(global float *, int);", "it(x, 1)", False),
        (FUNCTION, "int it(global float *, int);", "it(x, 1)", True),
        (FUNCTION, "float it(global float *, float);", "it(x, 1)", True),
        ("int it(char c) { return c; }", "int it(uchar);", "it(200)", True),
        ("global int it = 1;", "extern global const int it;", "it", True),
        ("global const int it = 1;", "extern global const int it;", "it", False),
    ],
)
def test_a_declaration_of_another_type_is_noticed(definition, declaration, use, differs):
    host = Host()
    sources = definition, f"{declaration} kernel void k(global float *x) {{ *x = {use}; }}"
    units = [host(c.CreateProgramWithSource(host.context, Data(text.encode()))) for text in sources]
    for unit in units:
        host(c.CompileProgram(unit, [], b"-cl-std=CL3.0", [], [], 0))
    host(c.LinkProgram(host.context, [], b"", units, 0))
    assert [one.rule for one in host.p.findings] == ["build-warning"] * differs
