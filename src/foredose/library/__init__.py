"""The stored cases: one SQLite file, with cached features."""
