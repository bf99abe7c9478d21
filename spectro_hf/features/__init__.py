"""Samples to spectrograms and model inputs."""
