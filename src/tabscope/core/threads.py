"""Holding numerical libraries to one thread for a while."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property

from threadpoolctl import ThreadpoolController


class OneThread:
    """A limit on the libraries that threadpoolctl finds by ``selection``, when it is first held.

    It is the whole process's, so it lasts until the last of any callers that overlap has left.
    """

    def __init__(self, **selection: str) -> None:
        self._selection, self._turn, self._limit = selection, threading.Lock(), ExitStack()
        self._callers, self._allowed = 0, 1

    @cached_property
    def _libraries(self) -> ThreadpoolController:
        return ThreadpoolController().select(**self._selection)

    @contextmanager
    def held(self) -> Iterator[int]:
        """Gives the number of threads that the libraries were allowed before."""
        with self._turn:
            if not self._callers:
                self._allowed = min(
                    (own["num_threads"] for own in self._libraries.info()), default=1
                )
                self._limit.enter_context(self._libraries.limit(limits=1))
            self._callers += 1
        try:
            yield self._allowed
        finally:
            with self._turn:
                self._callers -= 1
                if not self._callers:
                    self._limit.close()
