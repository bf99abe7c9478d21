"""Arguments, the Trainer and runs built on it."""
