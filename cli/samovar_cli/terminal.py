"""Showing users' text in a terminal."""

import unicodedata

# Controls, line breaks and a file name's undecodable bytes; then the marks that reorder text.
_UNPRINTABLE = {"Cc", "Zl", "Zp", "Cs"}
_REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey instead of showing."""
    return "".join(ascii(char)[1:-1] if _is_control(char) else char for char in text)


def _is_control(char: str) -> bool:
    return (
        unicodedata.category(char) in _UNPRINTABLE or unicodedata.bidirectional(char) in _REORDERING
    )
