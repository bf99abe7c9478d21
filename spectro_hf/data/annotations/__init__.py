"""Timed marks on long recordings, one format a file."""
