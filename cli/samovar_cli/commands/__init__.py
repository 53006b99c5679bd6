"""One module for each command. It imports heavy packages only when it runs."""
