"""The steps of the spatial study, its prompts as chats, and the reading of its answers."""
