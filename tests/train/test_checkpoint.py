"""The stored format of checkpoint.npz. Changing a key that is listed here requires a migration."""

import json
from pathlib import Path

import numpy as np
import pytest

from hil import api
from hil.config.migrations import CHECKPOINT_FORMAT, CONFIG_FORMAT
from hil.storage.training_directory import read_history

CHECKPOINT_PATH = Path("run/checkpoint.npz")

COMMON_KEYS = {
    "header",
    "_rng",
    "_generator",
    "kept",
    "kept_merit",
    "kept_at",
    "reached_at",
    "steps",
    "seconds",
    "columns",
    "history",
    "spaces.centre",
    "spaces.gain",
    "spaces.middle",
    "spaces.reach",
    "loop.learner.actor.flat",
    "loop.learner.actor.optimiser._mean",
    "loop.learner.actor.optimiser._square",
    "loop.learner.actor.optimiser._steps",
}
OFF_POLICY_KEYS = {
    "loop.learner.critics.flat",
    "loop.learner.critics.optimiser._mean",
    "loop.learner.critics.optimiser._square",
    "loop.learner.critics.optimiser._steps",
    "loop.learner.target_critics.flat",
    "loop.learner.replay.added",
    "loop.learner.replay.rows",
    "loop.learner.updates",
    "loop.learner._owed",
}
LEARNER_KEYS = {
    "td3": {*OFF_POLICY_KEYS, "loop.learner.target_actor.flat"},
    "ddpg": {*OFF_POLICY_KEYS, "loop.learner.target_actor.flat"},
    "sac": {
        *OFF_POLICY_KEYS,
        "loop.learner.log_temperature",
        "loop.learner._tuner._mean",
        "loop.learner._tuner._square",
        "loop.learner._tuner._steps",
    },
    "ppo": {
        "loop.learner.critic.flat",
        "loop.learner.critic.optimiser._mean",
        "loop.learner.critic.optimiser._square",
        "loop.learner.critic.optimiser._steps",
    },
}
GAUSSIAN_SEARCH_KEYS = {"loop.search.centre", "loop.search.sigma"}
CMA_ES_KEYS = {
    *GAUSSIAN_SEARCH_KEYS,
    "loop.search.covariance",
    "loop.search._axes",
    "loop.search._lengths",
    "loop.search._sigma_path",
    "loop.search._shape_path",
    "loop.search._generation",
}


class PicklePayload:
    """Creates a file if it is unpickled."""

    def __reduce__(self):
        return Path.touch, (Path("payload-executed"),)


def load_raw_checkpoint(path):
    with np.load(path) as archive:
        arrays = dict(archive)
    return json.loads(arrays["header"].item()), arrays


def save_raw_checkpoint(path, header, arrays):
    np.savez(path, **arrays | {"header": np.array(json.dumps(header))})


def patch_checkpoint(path, header_changes=(), **array_changes):
    header, arrays = load_raw_checkpoint(path)
    save_raw_checkpoint(path, header | dict(header_changes), arrays | array_changes)


@pytest.fixture
def finished_run(hil):
    assert (
        hil("train", "--config", "paper-fast", "--set", "train.generations=4", "--out", "run").exit_code == 0
    )


@pytest.mark.parametrize("learner_name", LEARNER_KEYS)
@pytest.mark.parametrize(
    ("algorithm_prefix", "adaptation", "search_keys"),
    [
        ("", "none", set()),
        ("es-", "none", GAUSSIAN_SEARCH_KEYS),
        ("es-", "diagonal", CMA_ES_KEYS),
        ("es-", "full", CMA_ES_KEYS),
    ],
)
def test_checkpoint_has_format_1_keys(learner_name, algorithm_prefix, adaptation, search_keys, tmp_path):
    overrides = {
        "train.steps": 1,
        "train.adaptation": adaptation,
        "train.evolved_hidden": [4],
        "train.ppo.round_steps": 10,
    }
    api.train(None, overrides, env="TargetAction-v0", algo=algorithm_prefix + learner_name, out=tmp_path)
    header, arrays = load_raw_checkpoint(tmp_path / "checkpoint.npz")
    assert set(header) == {"config", "environment", "command", "format"}
    assert header["format"] == 1
    assert set(arrays) == COMMON_KEYS | LEARNER_KEYS[learner_name] | search_keys


@pytest.mark.usefixtures("finished_run")
def test_older_checkpoint_is_migrated_on_load(mocker):
    header, arrays = load_raw_checkpoint(CHECKPOINT_PATH)
    header["legacy_command"] = header.pop("command")
    arrays["legacy_actor"] = arrays.pop("kept")
    save_raw_checkpoint(CHECKPOINT_PATH, header, arrays)

    def migrate_checkpoint(document):
        document["command"] = document.pop("legacy_command")
        document["arrays"]["kept"] = document["arrays"].pop("legacy_actor")
        return document

    mocker.patch.object(CHECKPOINT_FORMAT, "migrations", (migrate_checkpoint,))
    summary = api.train(out="run", resume=True)

    assert (summary["iterations"], summary["command"]) == (4, header["legacy_command"])
    migrated_header, migrated_arrays = load_raw_checkpoint(CHECKPOINT_PATH)
    assert migrated_header["format"] == 2
    np.testing.assert_array_equal(migrated_arrays["kept"], arrays["legacy_actor"])


@pytest.mark.usefixtures("finished_run")
@pytest.mark.parametrize(
    ("modify_checkpoint", "expected_message"),
    [
        (lambda path: path.write_bytes(b""), "corrupt"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "corrupt"),
        (lambda path: patch_checkpoint(path, kept=np.zeros(3, "f")), "corrupt"),
        (lambda path: patch_checkpoint(path, kept=np.array([PicklePayload()])), "corrupt"),
        (lambda path: save_raw_checkpoint(path, {}, load_raw_checkpoint(path)[1]), "corrupt"),
        (lambda path: np.savez_compressed(path, **load_raw_checkpoint(path)[1]), "corrupt"),
        (lambda path: patch_checkpoint(path, {"format": CHECKPOINT_FORMAT.version + 1}), "upgrade hil"),
        (
            lambda path: patch_checkpoint(path, {"config": {"format": CONFIG_FORMAT.version + 1}}),
            "upgrade hil",
        ),
    ],
    ids=[
        "empty",
        "truncated",
        "wrong_shape",
        "pickled",
        "empty_header",
        "compressed",
        "newer_format",
        "newer_config",
    ],
)
def test_invalid_checkpoint_is_rejected_without_side_effects(modify_checkpoint, expected_message, hil):
    modify_checkpoint(CHECKPOINT_PATH)
    for arguments in (("train", "--resume", "--out", "run"), ("export", "run", "--out", "new.onnx")):
        command_result = hil(*arguments)
        assert command_result.exit_code == 2 and expected_message in command_result.stderr
    assert [path.name for path in Path().iterdir()] == ["run"]
    assert len(read_history(Path("run"))["iteration"]) == 4


@pytest.mark.usefixtures("finished_run")
def test_resume_rejects_module_import_requested_by_checkpoint(hil):
    patch_checkpoint(CHECKPOINT_PATH, {"environment": "this:Env-v0"})
    command_result = hil("train", "--resume", "--out", "run")
    assert command_result.exit_code == 2 and "imports a module" in command_result.stderr
