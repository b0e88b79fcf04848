"""The prompt templates and their loader."""

from .loader import Prompt, Prompts, copy_templates

__all__ = ["Prompt", "Prompts", "copy_templates"]
