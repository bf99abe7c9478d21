"""Faster convolutions for training on a CPU. They compute what torch's own do."""
