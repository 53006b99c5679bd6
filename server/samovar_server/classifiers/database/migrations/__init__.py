"""Alembic's scripts; `Database` applies them."""
