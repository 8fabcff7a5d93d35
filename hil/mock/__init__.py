"""A rig without hardware: the production firmware, run against the simulated plant."""
