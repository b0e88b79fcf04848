"""Scoring annotators against gold labels, and the page on which people review them."""
