"""Checkpoint contents and the Hub."""
