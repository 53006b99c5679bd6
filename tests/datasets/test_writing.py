"""`write_whole`"""

import os

import pytest

from samovar_datasets import write_whole


def test_a_failure_keeps_the_old_file_and_says_why(tmp_path):
    (file := tmp_path / "report.html").write_bytes(b"old")
    with pytest.raises(OSError, match=r"only half.*report\.html"), write_whole(file) as stream:
        stream.write(b"ne")
        raise OSError("only half was written")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_file_that_is_mounted_by_itself_is_written_in_place(tmp_path, monkeypatch):
    (file := tmp_path / "report.html").write_bytes(b"old")
    inode = file.stat().st_ino
    monkeypatch.setattr(os.path, "ismount", lambda path: path == file.resolve())
    with write_whole(file) as stream:
        stream.write(b"new")
    assert (file.read_bytes(), file.stat().st_ino) == (b"new", inode)
