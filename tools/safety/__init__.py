"""Safety evidence: an adversarial campaign against the firmware core, and coverage and mutation testing."""
