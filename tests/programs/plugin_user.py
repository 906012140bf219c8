"""Tests for pytest to run, which pass unless the plugin fails them. RUNTIME names HIP, and BUGS where the bugs are."""

import ctypes
import os

import pytest

hip = ctypes.CDLL(os.environ["RUNTIME"])


def use_block(place):
    block = ctypes.c_void_p()
    hip.hipMalloc(ctypes.byref(block), 64)
    hip.hipFree(block)
    if place in os.environ["BUGS"].split():
        hip.hipFree(block)


use_block("import")


@pytest.fixture
def cleanup():
    yield
    use_block("fixture")


@pytest.fixture(scope="session", autouse=True)
def whole_session():
    yield
    use_block("session")


def test_may_stop_the_session():
    if "session" in os.environ["BUGS"]:
        pytest.exit("enough", returncode=0)


def test_with_its_own_failure():
    use_block("beside")
    assert "beside" not in os.environ["BUGS"], "its own failure"


@pytest.mark.parametrize("turn", ["first", "second", "third"])
def test_same_line(turn):
    use_block(turn)


def test_with_cleanup(cleanup):
    use_block("none")


@pytest.mark.xfail
def test_expected_to_fail():
    use_block("xfail")
    raise AssertionError


def test_with_a_warning():
    assert hip.hipMalloc(ctypes.byref(ctypes.c_void_p()), 0) == 0
