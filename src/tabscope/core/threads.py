"""Sharing work among threads of our own, while BLAS is held to one."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import scipy.linalg.cython_blas  # noqa: F401  (loaded now, so that it is found with NumPy's)
from threadpoolctl import ThreadpoolController

Map = Callable[..., Iterable[Any]]  # ``map``, or a pool's


class _BlasLimit:
    """It is the whole process's, so it lasts until the last of any callers that overlap has left."""

    def __init__(self) -> None:
        self._turn, self._limit = threading.Lock(), ExitStack()
        self._callers, self._allowed = 0, 1

    @cached_property
    def _libraries(self) -> ThreadpoolController:
        return ThreadpoolController()

    @contextmanager
    def held(self) -> Iterator[int]:
        """Hold BLAS to one thread. Gives the number that BLAS and OpenMP were allowed before."""
        with self._turn:
            if not self._callers:
                counts = [library["num_threads"] for library in self._libraries.info()]
                self._allowed = min(counts, default=1)
                blas = self._libraries.select(user_api="blas")
                self._limit.enter_context(blas.limit(limits=1))
            self._callers += 1
        try:
            yield self._allowed
        finally:
            with self._turn:
                self._callers -= 1
                if not self._callers:
                    self._limit.close()


one_blas_thread = _BlasLimit().held


@contextmanager
def worker_threads() -> Iterator[Map]:
    """Give a ``map`` on as many threads as BLAS is allowed, as by ``OMP_NUM_THREADS``.

    BLAS has one meanwhile, since its idle threads spin. The workers end with the block.
    """
    with one_blas_thread() as allowed, ThreadPoolExecutor(allowed) as pool:
        yield map if allowed == 1 else pool.map
