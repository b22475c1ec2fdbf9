"""What must mean the same on each system, tested on this one."""

import ctypes
import signal
import struct

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from clverdict import endings
from clverdict.api import paths
from clverdict.api.options import split_options
from clverdict.judging import compare, printed
from clverdict.reference.launch.conversions import converted

REALS = st.floats() | st.floats(width=32) | st.integers(-4096, 4096).map(lambda n: n / 32)
VALUES = st.one_of(
    st.tuples(st.sampled_from("di"), st.integers(-(2**63), 2**63 - 1)),
    st.tuples(st.sampled_from("ouxXcp"), st.integers(0, 2**64 - 1)),
    st.tuples(st.sampled_from("fFeEgGaA"), REALS),
    st.tuples(st.just("s"), st.text("ab ", max_size=9).map(str.encode)),
)


@settings(max_examples=600)
@given(st.text("-+ #0", max_size=3), st.integers(0, 24), st.none() | st.integers(0, 18), VALUES)
@example("0", 9, None, ("f", struct.unpack("d", b"\xff" * 8)[0]))
@example("#", 0, 0, ("o", 0))
@example("", 0, 0, ("a", 1.5))
def test_printf_converts_as_the_c_library_does(flags, width, precision, pair):
    letter, value = pair
    form = f"%{flags}{width or ''}{'' if precision is None else f'.{precision}'}{'l' * (letter in 'diouxX')}{letter}"
    passed = value if letter == "s" else (ctypes.c_double if letter in "fFeEgGaA" else ctypes.c_int64)(value)
    size = ctypes.CDLL(None).snprintf(text := ctypes.create_string_buffer(512), len(text), form.encode(), passed)
    assert converted(flags.encode(), width, precision, letter.encode(), value) == text.raw[:size]


def test_signals_have_the_names_of_linux():
    named = [one for one in signal.Signals if one < signal.SIGRTMIN]
    assert [endings.cause(-one) for one in named] == [one.name for one in named]


@pytest.mark.parametrize(
    ("status", "abnormal", "crash"),
    [
        (-11, True, True),
        (-9, True, False),
        (3, False, False),
        (0xC0000005, True, True),
        (0xE06D7363, True, True),
        (0xC0000135, True, False),
        (endings.STOPPED, True, False),
        (0xFFFFFFFF, False, False),
    ],
)
def test_a_crash_is_told_from_other_ends(status, abnormal, crash):
    assert (endings.is_abnormal(status), endings.is_crash(status)) == (abnormal, crash)


@pytest.mark.parametrize(
    ("directory", "path", "normal"),
    [
        ("/a/b", "../c\\d.h", "/a/c\\d.h"),
        ("/a", "//b/c", "/b/c"),
        ("/a", "C:/b", "/a/C:/b"),
        ("C:\\a\\b", "..\\c/d.h", "C:/a/c/d.h"),
        ("C:\\", "..\\..\\d.h", "C:/d.h"),
        ("C:\\a", "\\d.h", "C:/d.h"),
        ("C:\\a", "D:\\b\\\\d.h", "D:/b/d.h"),
        ("\\\\server\\share\\a", "../../d.h", "//server/share/d.h"),
    ],
)
def test_a_path_is_read_as_its_own_system_does(directory, path, normal):
    assert paths.join(directory, path) == normal
    assert paths.unrooted(paths.rooted(normal)) == normal


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (rb'-I "C:\my files\" -IC:\a\ -I .\ -DX', ["-I", "C:/my files/", "-IC:/a/", "-I", "./", "-DX"]),
        (rb"-I \\server\share -DP=C:\a\b", ["-I", "//server/share", "-DP=C:/a/b"]),
        (rb"-I my\ files -DS=\"a\"", ["-I", "my files", '-DS="a"']),
    ],
)
def test_options_may_name_windows_folders(options, words):
    assert split_options(options) == words


@pytest.mark.parametrize("text", [b"a\nb\n", b"a\r\n", b"a\r\nb\n\r"])
def test_printed_text_may_have_gone_through_text_mode(text):
    translated = text.replace(b"\n", b"\r\n")
    assert [printed.without_text_mode(one, text) for one in (text, translated)] == [text, text]
    assert printed.without_text_mode(translated + b"\r", text) != text


@pytest.mark.parametrize("kind", ["f2", "f4", "f8"])
def test_infinity_lies_one_ulp_past_the_largest_value_with_no_wider_type(kind):
    top, least = np.finfo(kind).max, np.finfo(kind).smallest_subnormal
    ulp = float(top - np.nextafter(top, 0, dtype=kind))
    ours, theirs = np.array([[top, top, np.inf, np.inf, top, 0], [np.inf, np.inf, np.inf, -np.inf, -top, least]], kind)
    slack = np.array([ulp, ulp / 2, 0, top, top, 0], "f8")
    assert compare._within(ours, theirs, slack).tolist() == [True, False, True, False, False, False]
