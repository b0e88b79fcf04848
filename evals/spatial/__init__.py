"""Scores, reports and the survey of the spatial study."""
