"""The terminal display of a run in progress."""
