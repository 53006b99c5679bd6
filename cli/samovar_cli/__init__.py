"""The `samovar` command: it parses, calls the model, server, trainer or client, and prints."""
