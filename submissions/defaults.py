"""Defaults and choices, where `--help` can read them without importing NumPy."""

FORMS = {"python": "policy.py", "onnx": "model.onnx"}

CHECK_EPISODES = 3
REHEARSAL_EPISODES = 20
CONTEST_EPISODES = 10
MAX_EPISODES = 100_000

# Evaluation counts up from 0, validation from 1,000,000, and training draws from 2,000,000 up.
UNSEEN_SEED = 500_000
MAX_SEED = 2**62

GRADER_PORT = 5000
SCORES = "scores.jsonl"
PATIENCE = 120.0  # seconds that a grader and its client wait for each other
