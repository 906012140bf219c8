"""Fails the test during which an error arose. It acts only under `hipsentry run -- pytest`."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

import hipsentry

SECTION = "hipsentry"
REPEATED = "This has happened before. The address, the lines and the label are those of the first time:\n"
STOPPED = "checking stopped, since the process had no memory left for hipsentry\n"


class Watcher:
    """Gives each occurrence of a finding to the phase of the test in which it is first seen."""

    def __init__(self) -> None:
        self._counts: dict[int, int] = {}
        self._outside_tests = ""

    def _take_new(self) -> tuple[str, bool]:
        """The text of what has happened since the last time, and whether any of that fails a test."""
        new = [one for one in hipsentry.findings() if one.count > self._counts.get(one.id, 0)]
        text = "\n".join((REPEATED if one.id in self._counts else "") + one.text for one in new)
        self._counts.update((one.id, one.count) for one in new)
        return text, any(one.fails for one in new)

    def _take_outside_tests(self) -> None:
        text, fails = self._take_new()
        if fails:
            self._outside_tests += text

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        self._take_outside_tests()
        with hipsentry.label(item.nodeid):
            yield

    # Being outermost, it comes after xfail has had its say: a test that is expected to fail may not corrupt memory.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        report: pytest.TestReport = (yield).get_result()
        text, fails = self._take_new()
        if fails and report.failed:
            report.longrepr = f"{report.longrepr}\n\n{text}"
        elif fails:
            report.outcome = "failed"
            report.longrepr = text
            vars(report).pop("wasxfail", None)
        elif text:
            report.sections.append((SECTION, text))

    # After an early stop, pytest's own hook still has fixtures to tear down.
    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._take_outside_tests()
        if not hipsentry.is_active():
            self._outside_tests += STOPPED
        if self._outside_tests and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._outside_tests:
            terminalreporter.section(f"{SECTION}: outside any test", red=True)
            terminalreporter.write(self._outside_tests)

    def pytest_report_header(self) -> str:
        return "hipsentry: checking GPU calls"


def pytest_configure(config: pytest.Config) -> None:
    if hipsentry.is_active():
        config.pluginmanager.register(Watcher(), "hipsentry-watcher")
