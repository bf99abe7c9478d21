"""Finding which clips share a source: by their names, by a table's columns and by their sound."""
