"""The `spectro-hf` command: parsing and printing only."""
