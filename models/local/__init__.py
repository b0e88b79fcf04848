"""Hugging Face chat models that run in this process."""
