"""Writing a file whole or not at all."""

import os
import shutil
import uuid
from pathlib import Path


def write_atomically(content: bytes | memoryview, path: str | os.PathLike[str]) -> None:
    """Write so that the path holds either the old file or the whole new one."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Can't save {path}: there is no folder {target.parent}.")
    draft = target.with_name(f".prefbayes-{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
