"""A run as a pandas DataFrame."""

import pandas as pd

from hil.storage.run_reader import StoredRun


def read_data_frame(run: StoredRun) -> pd.DataFrame:
    """Return the log of `run`, with the content of run.json in `attrs`."""
    data_frame = pd.DataFrame(run.read_log()).astype({"flags": int})
    data_frame.attrs.update(run.record.items())
    return data_frame
