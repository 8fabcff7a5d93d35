"""Sweep files and a fault-injecting Gymnasium environment."""

import json
import os
import signal
import sys
from pathlib import Path

import gymnasium
from gymnasium.envs.classic_control import PendulumEnv

from hil.storage.training_directory import read_history

SHORT_TRAINING = {"train.generations": 12, "train.threshold": 1000, "train.replay": 5000}
FAULTY_ENVIRONMENT_ID = f"{__name__}:FaultyPendulum-v0"


class FaultyPendulum(PendulumEnv):
    """Prints to stdout, and fails as the next line of faults.txt in the working directory specifies."""

    def __init__(self):
        super().__init__()
        print("output from Python")
        os.write(1, b"output from native code\n")
        fault, *remaining_faults = Path("faults.txt").read_text().split("\n")
        Path("faults.txt").write_text("\n".join(remaining_faults))
        if fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        elif fault == "exit":
            sys.exit(3)


gymnasium.register("FaultyPendulum-v0", FaultyPendulum, max_episode_steps=10)


def write_sweep_file(path, **entries):
    Path(path).write_text(json.dumps({"config": "paper-fast", "set": SHORT_TRAINING} | entries))
    return path


def read_returns(training_directory):
    return read_history(Path(training_directory))["return"].tolist()
