"""Timed events in long recordings and live sound."""
