"""Safety margins derived from the uncertainty bounds: envelope, filter and firmware settings."""
