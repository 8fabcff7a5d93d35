"""The policies and commands that errors suggest, which a user pastes into a shell."""

import os
import re
import shlex
from pathlib import Path

import pytest

from hil.train.command_line import replace_override
from tests.harness.files import write_linear_policy

UNSAFE_NAME = "it's $my (policy).onnx"


def list_candidates(error_text):
    return [shlex.split(text)[0] for text in re.findall(r"^  --policy (.*)  \(", error_text, re.MULTILINE)]


def write_policy_directory(directory, modification_time, *, is_training=True):
    Path(directory).mkdir(parents=True)
    os.utime(write_linear_policy(f"{directory}/best.onnx"), (modification_time, modification_time))
    if is_training:
        Path(directory, "checkpoint.npz").touch()


@pytest.mark.parametrize("command", [("run", "--port", "mock"), ("eval",), ("check",)])
def test_missing_policy_lists_existing_candidates(hil, command):
    assert list_candidates(hil(*command, "--policy", "best.onnx").stderr) == ["best"]

    write_policy_directory("older", 1000)
    write_policy_directory("runs/new training", 2000)
    write_policy_directory("policies", 3000, is_training=False)
    result = hil(*command, "--policy", "best.onnx")
    assert (result.exit_code, result.stdout) == (2, "")
    assert list_candidates(result.stderr) == ["policies/best.onnx", "best", "runs/new training/best.onnx"]


def test_training_directory_as_policy_suggests_its_file(hil):
    write_policy_directory("mine", 1000)
    assert list_candidates(hil("check", "--policy", "mine").stderr) == ["mine/best.onnx"]


@pytest.mark.parametrize(
    ("policy_options", "command_prefix"),
    [({"manifest": ""}, "hil import "), ({"gains": {"e": -20.0}}, "hil check --policy ")],
)
def test_suggested_command_quotes_the_policy(hil, policy_options, command_prefix):
    write_linear_policy(UNSAFE_NAME, **policy_options)
    result = hil("run", "--policy", UNSAFE_NAME, "--port", "mock", "--fast")
    assert shlex.split(result.stderr.partition(command_prefix)[2])[0].rstrip("`") == UNSAFE_NAME


def test_stored_command_stays_quoted_when_an_override_is_replaced():
    arguments = ["hil", "train", "--config", "my rig.yaml", "--set", "train.generations = 2"]
    command = replace_override(shlex.join(arguments), "train.generations", 3)
    assert shlex.split(command) == [*arguments[:-1], "train.generations=3"]
