import json
import os
import random
import re
import sys
from pathlib import Path

import gymnasium
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, Sequence, Tuple

from hil import api
from hil.errors import BadInput
from hil.train.gym_adapter import GymAdapter

ENVIRONMENT_ID = "Custom-v0"
SHORT_TRAINING = {
    "train.episodes": 2,
    "train.warmup_steps": 4,
    "train.validation_cases": 2,
    "train.replay": 200,
}
SHORT_TRAINING_OPTIONS = [f"--set={key}={value}" for key, value in SHORT_TRAINING.items()]
MODULE_SOURCE = """
import random
import gymnasium
import numpy as np
import torch

OFFSET = random.random()

class Noisy(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (2,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self):
        self.gain = np.random.uniform()

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        from local_constants import SCALE

        noise = random.random() + np.random.normal() + torch.rand(1).item() + self.np_random.normal()
        return self.observation_space.sample(), SCALE * self.gain * action + noise + OFFSET, False, False, {}

gymnasium.register("Custom-v0", Noisy, max_episode_steps=5)
"""


class ConstantEnv(gymnasium.Env):
    observation_space = Box(-1, 1, (2,))
    action_space = Box(-1, 1, (1,))
    observation = np.float32([0.5, 0.25])
    reward = 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation, {}

    def step(self, action):
        return self.observation, self.reward, False, False, {}


@pytest.fixture(autouse=True)
def _isolate_environments(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])  # "" is the current directory
    yield
    unload_local_environment()


def unload_local_environment():
    gymnasium.registry.pop(ENVIRONMENT_ID, None)
    for module_name in ("local_envs", "local_constants"):
        sys.modules.pop(module_name, None)


def register_environment(**attributes):
    env_class = type("CustomEnv", (ConstantEnv,), attributes)
    gymnasium.register(ENVIRONMENT_ID, env_class, max_episode_steps=5)
    return env_class


def write_local_module():
    Path("local_envs.py").write_text(MODULE_SOURCE)
    Path("local_constants.py").write_text("SCALE = 2")


def train_briefly(directory, environment_id=ENVIRONMENT_ID, **options):
    return api.train(None, SHORT_TRAINING, env=environment_id, out=directory, **options)


def read_weights(directory):
    return [tensor.raw_data for tensor in onnx.load(f"{directory}/best.onnx").graph.initializer]


def seed_caller_rngs(seed):
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def sample_caller_rngs():
    return random.random(), np.random.uniform(), torch.rand(1).item()


def test_seed_determines_policy_across_imports_and_resume():
    write_local_module()
    environment_id = "local_envs:Custom-v0"
    train_briefly("other_seed", environment_id, seed=2)
    train_briefly("uninterrupted", environment_id, seed=1)
    unload_local_environment()
    seed_caller_rngs(5)
    overrides = SHORT_TRAINING | {"train.episodes": 1}
    api.train(None, overrides, env=environment_id, seed=1, out="resumed")
    train_briefly("resumed", environment_id, resume=True)
    checkpoints = [np.load(f"{name}/checkpoint.npz") for name in ("uninterrupted", "resumed", "other_seed")]
    uninterrupted, resumed, other_seed = (checkpoint["history"][:, 3].tolist() for checkpoint in checkpoints)
    assert uninterrupted == resumed != other_seed
    unload_local_environment()
    train_briefly("repeated", environment_id, seed=1)
    assert read_weights("repeated") == read_weights("uninterrupted") != read_weights("other_seed")


def test_training_preserves_generators_and_module_path_of_caller():
    write_local_module()
    seed_caller_rngs(3)
    expected_samples, expected_path = [sample_caller_rngs() for _ in range(3)], list(sys.path)
    seed_caller_rngs(3)
    samples = []

    def sample_in_callback(row):
        assert sys.path == expected_path
        samples.append(sample_caller_rngs())

    train_briefly("run", "local_envs:Custom-v0", progress=sample_in_callback)
    assert [*samples, sample_caller_rngs()] == expected_samples


@pytest.mark.parametrize("module_text", ["local_envs.py", "./local_envs.py"])
def test_module_may_be_named_by_its_file(module_text):
    write_local_module()
    assert GymAdapter(f"{module_text}:Custom-v0", 0).max_episode_steps == 5


def test_local_file_does_not_shadow_installed_module(monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    Path("colorsys.py").write_text("raise RuntimeError('shadowed')")
    with pytest.raises(BadInput, match="Rename colorsys in the current directory"):
        GymAdapter("colorsys:Custom-v0", 0)


def test_id_without_module_imports_nothing_from_current_directory():
    write_local_module()
    gymnasium.register(ENVIRONMENT_ID, "local_envs:Noisy")
    with pytest.raises(BadInput, match="No module named 'local_envs'"):
        GymAdapter(ENVIRONMENT_ID, 0)


@pytest.mark.parametrize(
    ("source", "module_text", "error_pattern"),
    [
        ("\ndef step(:", "local_envs", r"SyntaxError: .*\(local_envs.py, line 2\)"),
        ("import absent", "local_envs", r"No module named 'absent' \(local_envs.py, line 1\)"),
        ("raise SystemExit(0)", "local_envs", "SystemExit"),
        ("", "local_envs", "local_envs must call gymnasium.register"),
        ("", "absent", "neither installed nor in"),
        ("", "../local_envs.py", "outside the current directory"),
    ],
)
def test_invalid_module_is_rejected_with_cause(source, module_text, error_pattern):
    Path("local_envs.py").write_text(source)
    with pytest.raises(BadInput, match=error_pattern):
        GymAdapter(f"{module_text}:Custom-v0", 0)


@pytest.mark.parametrize(
    ("attributes", "error_pattern"),
    [
        ({"reset": lambda self: self.observation}, "checker reports: .* can be passed a `seed`"),
        ({"reset": lambda self, **keywords: self.observation}, "checker reports: .* not a tuple"),
        (
            {"step": lambda self, action: (self.observation, 0.0, False, {})},
            "checker reports: .* old step API",
        ),
        ({"step": lambda self, action: 1 / 0}, r"step 1 .*ZeroDivisionError.*environments.py, line \d+\)$"),
        ({"__init__": lambda self, mass: None}, "argument: 'mass'"),
        ({"observation": np.zeros(1)}, "has size 1, but observation_space has size 2"),
        ({"observation": {"x": 1}}, "must be an array of numbers"),
        ({"observation": np.array([0, np.nan])}, "observation is not finite"),
        ({"observation_space": Sequence(Discrete(2))}, "fixed size"),
        ({"observation_space": Dict(x=Box(0, 1)), "observation": {"y": 0}}, "checker reports: .* keys"),
        ({"reward": 1e300}, "reward is not finite"),
        ({"reward": np.ones((2, 2))}, "reward must be one number"),
        ({"reward": None}, "reward must be one number"),
        ({"action_space": Discrete(2)}, "bounded Box actions"),
        ({"action_space": Box(-1e9, 1e9)}, "actuator's limits"),
        ({"action_space": Box(0, np.inf)}, "actuator's limits"),
    ],
)
def test_broken_environment_is_rejected_in_one_line(attributes, error_pattern, hil, recwarn):
    register_environment(**attributes)
    command_result = hil("train", "--env", ENVIRONMENT_ID)
    (error_line,) = command_result.stderr.splitlines()
    assert command_result.exit_code == 2 and re.search(error_pattern, error_line)
    assert not list(Path().iterdir()) and not recwarn


@pytest.mark.parametrize(
    "attributes",
    [
        {"reward": np.ones((1, 1))},
        {"reward": torch.ones(1)},
        {"reward": 1},
        {"observation": np.float64([7, -7])},
        {"observation": [0.5, 0.25]},
        {"observation_space": Box(-1, 1, (2, 3)), "observation": np.zeros((2, 3))},
        {"observation_space": Discrete(3), "observation": 1},
        {"action_space": Box(0, 2e6, (2, 2))},
        {"step": lambda self, action: (self.observation, 1.0, 0, 0, None)},
    ],
)
def test_tolerable_environment_trains_without_warnings(attributes, recwarn, caplog):
    register_environment(**attributes)
    assert train_briefly("run")["policy_return"] == 5
    assert not recwarn and not caplog.records


def test_private_generator_causes_one_warning(caplog):
    register_environment(reward=property(lambda self: np.random.default_rng().random()))
    train_briefly("run")
    (record,) = caplog.records
    assert "--seed does not determine the policy" in record.message


def test_failure_in_close_does_not_hide_result(caplog):
    register_environment(close=lambda self: 1 / 0)
    assert train_briefly("run")["policy_return"] == 5
    assert "failed in close(): ZeroDivisionError" in caplog.text


def test_layout_of_nested_observation_is_exported_and_checked_on_resume():
    space = Dict({"z": Tuple([Box(-9, 9, (2, 2)), Discrete(3)]), "a": Box(-9, 9, (1,))})
    observation = {"z": (np.float32([[1, 2], [3, 4]]), 2), "a": np.float32([5])}
    env_class = register_environment(observation_space=space, observation=observation)
    adapter = GymAdapter(ENVIRONMENT_ID, 0)
    with adapter.activate():
        assert adapter.reset(0).tolist() == [5, 1, 2, 3, 4, 0, 0, 1]
    train_briefly("run")
    api.export("run", "exported.onnx")
    metadata = onnxruntime.InferenceSession("exported.onnx").get_modelmeta().custom_metadata_map
    assert json.loads(metadata["hil.manifest"])["observation_layout"] == [
        {"path": ["a"], "space": "Box", "offset": 0, "size": 1},
        {"path": ["z", 0], "space": "Box", "offset": 1, "size": 4},
        {"path": ["z", 1], "space": "Discrete", "offset": 5, "size": 3},
    ]
    assert train_briefly("run", resume=True)["iterations"] == 2

    env_class.observation_space = Dict({"z": space["z"], "b": space["a"]})
    env_class.observation = {"z": observation["z"], "b": observation["a"]}
    with pytest.raises(BadInput, match="has changed since"):
        train_briefly("run", resume=True)


def test_run_resumes_after_failure_in_later_episode():
    env_class = register_environment()
    overrides = SHORT_TRAINING | {"train.checkpoint_seconds": 0}

    def break_environment(row):
        env_class.reward = np.nan

    with pytest.raises(BadInput, match=r"step 1 after reset\(seed=\d+\).*hil train --resume --out run$"):
        api.train(None, overrides, env=ENVIRONMENT_ID, out="run", progress=break_environment)
    env_class.reward, rows = 1.0, []
    api.train(out="run", resume=True, progress=rows.append)
    assert [row["iteration"] for row in rows] == [2]


def test_resume_hint_names_module():
    write_local_module()
    with pytest.raises(BadInput, match=r"--resume --out run --env local_envs:Custom-v0$"):
        train_briefly(
            "run",
            "local_envs:Custom-v0",
            progress=lambda row: setattr(sys.modules["local_constants"], "SCALE", None),
        )


def test_environment_output_avoids_stdout(hil):
    def print_and_reset(self, **keywords):
        print("output from Python")
        written_to_stderr.append(os.path.sameopenfile(1, 2))
        return self.observation, {}

    written_to_stderr = []
    register_environment(reset=print_and_reset)
    command_result = hil("train", "--env", ENVIRONMENT_ID, *SHORT_TRAINING_OPTIONS, "--json")
    assert command_result.json["policy_return"] == 5
    assert "output from Python" in command_result.stderr and set(written_to_stderr) == {True}
