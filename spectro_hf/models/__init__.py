"""Pretrained backbones fitted to spectrograms, and small models."""
