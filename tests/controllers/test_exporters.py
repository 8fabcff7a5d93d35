"""Models that torch exports give the same forces after the import."""

import re
from pathlib import Path

import numpy as np
import pytest

from hil import api
from hil.sim.gym_env import MassSpringDamper
from tests.harness.files import read_log
from tests.harness.onnx_models import compute_step_forces

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::Warning:torch")


@pytest.mark.parametrize("algorithm", ["TD3", "DDPG", "SAC", "PPO", "A2C"])
def test_stable_baselines3_policy_exported_as_documented_matches_predict(hil, algorithm):
    import stable_baselines3

    is_clipped = algorithm in ("PPO", "A2C")
    options = {} if is_clipped else {"buffer_size": 1}
    learner = getattr(stable_baselines3, algorithm)(
        "MlpPolicy", MassSpringDamper(), policy_kwargs={"net_arch": [16]}, seed=0, **options
    )
    if is_clipped:
        # The initial weights never reach the clip. Add a unit with a high gain on e and de, which does.
        hidden_weights = learner.policy.mlp_extractor.policy_net[0].weight.data
        hidden_weights[0] = hidden_weights.new_tensor([0, 0, 0, 1.5, 0.3, 0])
        learner.policy.action_net.weight.data[0, 0] = 3
    page = (Path(__file__).parents[2] / "docs/importing.md").read_text(encoding="utf-8")
    exec(*re.findall(r"```python\n(.*?)```", page, re.DOTALL), {"model": learner})
    import_line = re.search(rf"^# .*\b{algorithm}\b.*\nhil (import .*)", page, re.MULTILINE)[1]

    assert hil(*import_line.split()).exit_code == 0
    run_options = ("--port", "mock", "--fast", "--skip-check", "--duration", 5, "--out", "run")
    assert hil("run", "--policy", "policy.onnx", *run_options).exit_code == 0
    log = read_log("run")
    observations = np.column_stack([log[name] for name in ("x", "v", "r", "e", "de", "ie")])
    actions = learner.predict(observations.astype(np.float32), deterministic=True)[0][:, 0]
    assert np.ptp(actions) > 0.01
    assert not is_clipped or 0 < np.count_nonzero(np.abs(actions) == 1) < len(actions)
    assert log["u_policy"] == pytest.approx(10 * actions, abs=1e-4)


@pytest.mark.parametrize(
    ("layer_name", "state_names", "batch_size"), [("GRU", ["h"], 3), ("LSTM", ["h", "c"], None)]
)
def test_torch_recurrent_layers_match_torch(tmp_path, layer_name, state_names, batch_size):
    import torch

    class Actor(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.core = getattr(torch.nn, layer_name)(2, 4, num_layers=2, batch_first=True)
            self.head = torch.nn.Linear(4, 1)

        def forward(self, observations, *states):
            outputs, next_states = self.core(observations, states if len(states) > 1 else states[0])
            return self.head(outputs), next_states

    torch.manual_seed(0)
    actor, observations = Actor(), torch.randn(1, 6, 2)
    dynamic_axes = {"obs": {0: "batch", 1: "time"}} | {name: {1: "batch"} for name in state_names}
    torch.onnx.export(
        actor,
        (torch.zeros(batch_size or 1, 1, 2), *(torch.zeros(2, batch_size or 1, 4) for _ in state_names)),
        tmp_path / "model.onnx",
        input_names=["obs", *state_names],
        output_names=["action", *(f"next_{name}" for name in state_names)],
        dynamic_axes=None if batch_size else dynamic_axes,
        dynamo=False,
    )
    state, policy_path = [f"{name}:next_{name}" for name in state_names], tmp_path / "p.onnx"
    api.import_policy(
        tmp_path / "model.onnx", observation="e,de", action_scale=1, state=state, out=policy_path
    )
    expected_forces, _ = actor(observations, *(torch.zeros(2, 1, 4) for _ in state_names))
    e, de = observations[0].T.tolist()
    assert compute_step_forces(policy_path, e=e, de=de) == pytest.approx(
        expected_forces.ravel().tolist(), abs=1e-6
    )
