"""What the steps ask: chat servers, chat models in this process, the embedded model."""
