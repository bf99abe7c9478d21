"""Checkpoint contents, the model card and the Hub."""
