"""Train a controller in simulation and run it safely on a rig. The functions are in `hil.api`."""

import os

__version__ = "0.1.0"

# onnxruntime's telemetry thread would otherwise run concurrently with the control loop.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
