"""One writer to a folder. The system frees a lock when its process ends, however it ends."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from tabscope.core.errors import InputError
from tabscope.core.storage import check_writable, make_folder, writing_to

LOCK = ".tabscope.lock"


@contextmanager
def locked(folder: Path, name: str = LOCK, wait: bool = False) -> Iterator[None]:
    """Make a folder and hold it. If another process or thread does, wait or refuse."""
    make_folder(folder)
    check_writable(folder)
    with ExitStack() as stack:
        with writing_to(folder):
            try:
                stack.enter_context(FileLock(folder / name, timeout=-1 if wait else 0))
            except Timeout as error:
                raise InputError(
                    f"{folder} is in use by another run. Wait for it to end, or choose another "
                    "folder."
                ) from error
        yield
