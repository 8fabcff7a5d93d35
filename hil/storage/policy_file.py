"""Read the bytes of an ONNX file, up to a size limit."""

from pathlib import Path

from hil.errors import BadInput

MAX_POLICY_BYTES = 256 * 1024 * 1024


def read_policy_file(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise BadInput(f"there is no policy file {path}")
        if path.stat().st_size > MAX_POLICY_BYTES:
            raise BadInput(f"{path} is larger than {MAX_POLICY_BYTES >> 20} MiB, the limit for a policy")
        return path.read_bytes()
    except OSError as error:
        raise BadInput(f"cannot read the policy {path}: {error.strerror}") from error
