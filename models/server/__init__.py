"""Chat models behind OpenAI's HTTP format: the client, batch files, and starting a server."""
