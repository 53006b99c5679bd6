"""A run: its processes, its progress, and what it writes to its folder."""
