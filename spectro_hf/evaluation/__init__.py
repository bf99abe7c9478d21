"""Metrics, baselines, operating points and results."""
