"""Training the embedded model, and fitting it to a user's labels."""
