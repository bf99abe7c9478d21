"""Label tables: their text, their columns and their cells."""
