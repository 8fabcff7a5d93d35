"""The control step: pure functions over floats and named tuples, which training compiles unchanged."""
