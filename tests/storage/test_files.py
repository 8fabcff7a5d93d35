import errno
from pathlib import Path

import pytest

from hil.errors import BadInput
from hil.storage.directories import create_output_directory
from hil.storage.files import OutputExistsError, open_atomically, require_new_file, write_new_file


def test_write_new_file_preserves_existing_file(tmp_path):
    path = tmp_path / "result"
    write_new_file(path, b"first")
    with pytest.raises(OutputExistsError, match="never overwritten"):
        write_new_file(path, b"second")
    assert path.read_bytes() == b"first"


def test_write_new_file_removes_file_after_failed_write(tmp_path, mocker):
    open_path = Path.open

    def open_on_full_disk(path, mode):
        open_path(path, mode).close()
        return mocker.MagicMock(**{"write.side_effect": OSError(errno.ENOSPC, "No space left")})

    mocker.patch.object(Path, "open", open_on_full_disk)
    with pytest.raises(BadInput, match="No space left"):
        write_new_file(tmp_path / "result", b"content")
    assert not any(tmp_path.iterdir())


def test_require_new_file_rejects_dangling_symlink(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "missing")
    with pytest.raises(OutputExistsError):
        require_new_file(tmp_path / "link")


def test_require_new_file_accepts_empty_file_only_if_allowed(tmp_path):
    path = tmp_path / "result"
    path.touch()
    require_new_file(path, allow_empty=True)
    with pytest.raises(OutputExistsError):
        require_new_file(path)
    path.write_text("content")
    with pytest.raises(OutputExistsError):
        require_new_file(path, allow_empty=True)


def test_interrupted_atomic_write_keeps_old_content(tmp_path):
    path = tmp_path / "result"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), open_atomically(path) as file:
        file.write(b"partial")
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")


def test_output_directory_must_be_empty(tmp_path):
    assert create_output_directory(tmp_path, "run") == tmp_path
    (tmp_path / "result").touch()
    with pytest.raises(OutputExistsError):
        create_output_directory(tmp_path, "run")
