"""The wheel, installed outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness.files import read_log

REPOSITORY_ROOT = Path(__file__).parent.parent
# None in sys.modules makes an import fail as if the package were not installed.
MAIN_WITHOUT_EXTRAS = (
    "import sys; sys.modules.update(dict.fromkeys(['torch', 'numba', 'gymnasium', 'dask', 'distributed']));"
    "import hil; assert 'installed' in hil.__file__; from hil.cli.main import main; main()"
)


def install_wheel(directory, **build_environment):
    """Build a copy of the checkout and install it into `directory`/installed."""
    source_directory = directory / "source"
    ignore_filter = shutil.ignore_patterns(
        ".*", "*.so", "*.egg-info", "__pycache__", "build", "runs", "tests"
    )
    shutil.copytree(REPOSITORY_ROOT, source_directory, ignore=ignore_filter)
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]
    command += ["--no-compile", "--target", directory / "installed", source_directory]
    subprocess.run(command, check=True, env=os.environ | build_environment)
    shutil.rmtree(source_directory)


def run_installed_cli(directory, *arguments):
    command = [sys.executable, "-c", MAIN_WITHOUT_EXTRAS, *arguments]
    environment = os.environ | {"PYTHONPATH": str(directory / "installed")}
    return subprocess.run(
        command, cwd=directory, env=environment, capture_output=True, text=True, check=False
    )


@pytest.fixture(scope="module")
def wheel_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    install_wheel(directory)
    return directory


def test_wheel_runs_builtin_policy_without_extras(wheel_directory):
    run_options = ("--policy", "best", "--port", "mock", "--fast", "--out", "run", "--json")
    result = run_installed_cli(wheel_directory, "run", *run_options)
    assert json.loads(result.stdout)["ticks"] == 1300
    assert abs(read_log(wheel_directory / "run")["x"][100:] - 1.5).max() <= 0.002
    assert run_installed_cli(wheel_directory, "report", "run").returncode == 0


def test_wheel_contains_all_data_files(wheel_directory):
    for directory_name in ("configs", "firmware", "policies"):
        for path in (REPOSITORY_ROOT / directory_name).rglob("*.*"):
            assert (wheel_directory / "installed/hil/shipped" / path.relative_to(REPOSITORY_ROOT)).is_file()


def test_train_reports_missing_extra(wheel_directory):
    result = run_installed_cli(wheel_directory, "train")
    assert result.returncode == 2
    assert "[train]" in result.stderr


def test_wheel_installs_without_compiler_and_mock_reports_missing_compiler(tmp_path):
    install_wheel(tmp_path, CC="false")
    assert run_installed_cli(tmp_path, "eval", "--policy", "best", "--duration", "1").returncode == 0
    result = run_installed_cli(tmp_path, "run", "--policy", "best", "--port", "mock")
    assert result.returncode == 2
    assert "C compiler" in result.stderr
