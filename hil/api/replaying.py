"""`replay`."""

from pathlib import Path

from hil.analysis.replay import ReplayResult, replay_run
from hil.storage.files import PathSource
from hil.storage.run_reader import open_run


def replay(run: PathSource) -> ReplayResult:
    """Recompute each force of a run from its logged measurements, and compare it with the logged force.

    Args:
        run: A run directory.

    Returns:
        The comparison; check `matches`. `first_difference` is None if all forces agree.
    """
    return replay_run(open_run(Path(run)))
