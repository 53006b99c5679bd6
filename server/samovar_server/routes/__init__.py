"""The routes. Each turns a request into one call, and its result into a reply."""
