"""The embedded model: a cross-encoder that judges pairs in this process, with no server."""
