"""The one loop that batches, bounds, stores and resumes, and what feeds it."""
