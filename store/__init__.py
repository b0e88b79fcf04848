"""The SQLite database of runs, replies and results, and the files that are written from it."""
