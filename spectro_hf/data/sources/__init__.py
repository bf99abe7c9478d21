"""The layouts that a dataset comes in, one a file."""
