"""What the commands print: answers in three formats, tables, warnings and progress."""
