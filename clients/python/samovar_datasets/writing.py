"""Write a file so that a failure leaves the old one."""

import os
import shutil
from pathlib import Path
from uuid import uuid4


def write_whole(file: Path, data: bytes) -> None:
    """Take the old file's place only once the new one is complete."""
    if file.exists() and not file.is_file():  # a pipe, or /dev/stdout
        file.write_bytes(data)
        return
    target = file.resolve()
    partial = target.with_name(f".{uuid4().hex}.partial")
    try:
        with partial.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, partial)
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(file)) from error
    finally:
        partial.unlink(missing_ok=True)
