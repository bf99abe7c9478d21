"""Output folders, in which only our own files are ever replaced."""
