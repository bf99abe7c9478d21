"""Encoded audio to samples."""
