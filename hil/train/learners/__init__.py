"""The gradient learners. Each can train by itself or inside the evolution loop."""
