"""Sweeps: `plan` lists trials, `runner` trains them with `local` or `cluster`, `report` summarizes them."""
