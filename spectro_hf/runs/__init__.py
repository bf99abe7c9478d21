"""Whole runs: prepare, fit, evaluate, cross-validate and compare."""
