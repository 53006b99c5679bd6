"""Saved classifiers: named support sets, kept in a database."""
