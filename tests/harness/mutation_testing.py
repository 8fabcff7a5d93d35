"""Builds each mutant of the firmware core and runs the core's tests on it."""

import os
import shutil
import signal
import subprocess
from collections.abc import Callable
from enum import StrEnum
from functools import partial
from pathlib import Path

import pytest
import yaml

from tests.harness.core_build import (
    CORE_DIRECTORY,
    CORE_TEST_DIRECTORY,
    REPOSITORY_ROOT,
    compile_sources,
    link_library,
    load_library,
)
from tests.harness.mutants import Mutant

_SURVIVORS_PATH = REPOSITORY_ROOT / "tools" / "safety" / "survivors.yaml"
_CPU_TIMEOUT = 10  # s; a mutant that exceeds it counts as killed

CoreTest = Callable[[], None]


class MutantStatus(StrEnum):
    COMPILE_ERROR = "did not compile"
    KILLED = "killed"
    EQUIVALENT = "survived, explained"
    SURVIVED = "SURVIVED"


class CoreTestCollector:
    """A pytest plugin. The tests use no fixtures, so they can be called without restarting pytest."""

    def __init__(self) -> None:
        self._tests: list[tuple[str, CoreTest]] = []

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._tests = [
            (item.path.stem, partial(item.function, **(item.callspec.params if "[" in item.name else {})))
            for item in session.items
        ]

    def collect_tests(self) -> bool:
        """Return whether the collection succeeded."""
        options = ["--collect-only", "-qq", "--assert=plain", "-p", "no:faulthandler"]
        return pytest.main([str(CORE_TEST_DIRECTORY), *options], plugins=[self]) == pytest.ExitCode.OK

    def get_tests(self, source_path: Path) -> list[CoreTest]:
        """Return all tests, with those of `source_path` first, as they are the most likely to fail."""
        module_name = f"test_{source_path.stem}"
        return [test for _, test in sorted(self._tests, key=lambda entry: entry[0] != module_name)]


class MutantBuilder:
    """Compiles a copy of the sources once, then recompiles only what each mutant changes."""

    def __init__(self, build_directory: Path) -> None:
        self._build_directory = build_directory
        self._source_directory = Path(shutil.copytree(CORE_DIRECTORY, build_directory / "sources"))
        self._original_objects = compile_sources(self._source_directory.glob("*.c"), self._source_directory)

    def build_library(self, path: Path, source: str) -> Path:
        """Build the core with `source` as the content of the file `path`."""
        mutated_path = self._source_directory / path.name
        mutated_path.write_text(source)
        try:
            affected_sources = [mutated_path] if path.suffix == ".c" else self._source_directory.glob("*.c")
            mutated_objects = compile_sources(affected_sources, self._build_directory)
        finally:
            shutil.copy(path, mutated_path)
        objects_by_name = {
            object_path.name: object_path for object_path in (*self._original_objects, *mutated_objects)
        }
        return link_library(objects_by_name.values(), self._build_directory / "core.so")


def load_equivalent_mutant_names() -> set[str]:
    return {name for group in yaml.safe_load(_SURVIVORS_PATH.read_text()) for name in group["mutants"]}


def run_tests(library_path: Path, tests: list[CoreTest]) -> bool:
    """Return whether all `tests` pass. They run in a child process, because a mutant can crash or hang."""
    if child_pid := os.fork():
        return os.waitpid(child_pid, 0)[1] == 0
    exit_code = 1
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, _CPU_TIMEOUT)
        load_library(library_path)
        for test in tests:
            test()
        exit_code = 0
    finally:
        os._exit(exit_code)


def classify_mutant(
    builder: MutantBuilder, mutant: Mutant, tests: list[CoreTest], equivalent_names: set[str]
) -> MutantStatus:
    try:
        library_path = builder.build_library(mutant.path, mutant.source)
    except subprocess.CalledProcessError:
        return MutantStatus.COMPILE_ERROR
    if not run_tests(library_path, tests):
        return MutantStatus.KILLED
    return MutantStatus.EQUIVALENT if mutant.name in equivalent_names else MutantStatus.SURVIVED
