"""Metrics, stability analysis, simulated evaluation, the robustness suite and replay."""
