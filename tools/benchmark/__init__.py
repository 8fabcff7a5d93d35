"""Benchmarks of hil and its peer libraries: python -m tools.benchmark"""
