"""The prompt templates and their loader."""
