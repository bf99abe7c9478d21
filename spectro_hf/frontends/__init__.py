"""Front ends: samples to cached frames, windows and model inputs."""
