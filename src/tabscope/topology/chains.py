"""Sparse chains over Z/2, and their reduction to distinct pivots."""

from typing import NamedTuple

import numpy as np

from tabscope.topology.compiled import kernel


class Chains(NamedTuple):
    """Chain i is the set ``entries[start[i]:start[i + 1]]``. Its pivot is its largest entry."""

    start: np.ndarray
    entries: np.ndarray


def from_rows(rows: np.ndarray) -> Chains:
    """One chain per row."""
    return Chains(np.arange(len(rows) + 1) * rows.shape[1], rows.ravel())


def joined(first: Chains, second: Chains) -> Chains:
    """The chains of ``first``, then those of ``second``."""
    start = np.concatenate([first.start, second.start[1:] + first.start[-1]])
    return Chains(start, np.concatenate([first.entries, second.entries]))


def selected(chains: Chains, which: np.ndarray) -> Chains:
    """The chains at these indices, in this order."""
    lengths = chains.start[which + 1] - chains.start[which]
    start = np.concatenate([[0], lengths.cumsum()])
    source = np.arange(start[-1]) + (chains.start[which] - start[:-1]).repeat(lengths)
    return Chains(start, chains.entries[source])


_PRESENT, _QUEUED = 1, 2


@kernel
def _add(chain: np.ndarray, heap: np.ndarray, size: int, state: np.ndarray) -> int:
    """Add a chain to the working one: a max-heap in which cancelled entries linger."""
    for entry in chain:
        if not state[entry] & _QUEUED:
            slot = size
            size += 1
            while slot and heap[(slot - 1) >> 1] < entry:
                heap[slot] = heap[(slot - 1) >> 1]
                slot = (slot - 1) >> 1
            heap[slot] = entry
        state[entry] = (state[entry] ^ _PRESENT) | _QUEUED
    return size


@kernel
def _settle(heap: np.ndarray, size: int, state: np.ndarray) -> int:
    """Drop cancelled entries until the pivot is on top."""
    while size and not state[heap[0]] & _PRESENT:
        state[heap[0]] = 0
        size -= 1
        slot, child = 0, 1
        while child < size:
            child += child + 1 < size and heap[child + 1] > heap[child]
            if heap[child] < heap[size]:
                break
            heap[slot] = heap[child]
            slot, child = child, 2 * child + 1
        heap[slot] = heap[size]
    return size


@kernel
def _reduce(
    chains: Chains, first: int, out: Chains, pivots: np.ndarray, owner: np.ndarray, floor: int
) -> int:
    """Reduce from chain ``first`` on. Returns the chain for which ``out`` had no room, if any."""
    heap, state = np.empty(len(owner), np.int64), np.zeros(len(owner), np.uint8)
    for index in range(first, len(pivots)):
        chain = chains.entries[chains.start[index] : chains.start[index + 1]]
        end, pivot = out.start[index], -1
        if end + len(owner) > len(out.entries):
            return index
        for entry in chain:
            pivot = max(pivot, entry)
        if pivot < floor or owner[pivot] < 0:
            for entry in chain:
                out.entries[end] = entry
                end += 1
        else:
            size = _add(chain, heap, np.int64(0), state)  # type: ignore[arg-type]
            while pivot >= floor and owner[pivot] >= 0:
                other = out.entries[out.start[owner[pivot]] : out.start[owner[pivot] + 1]]
                size = _settle(heap, _add(other, heap, size, state), state)
                pivot = heap[0] if size else -1
            for entry in heap[:size]:
                out.entries[end] = entry
                end += state[entry] & _PRESENT
                state[entry] = 0
        out.start[index + 1], pivots[index] = end, pivot
        if pivot >= floor:
            owner[pivot] = index
    return len(pivots)


def reduced(chains: Chains, size: int, floor: int = 0) -> tuple[Chains, np.ndarray]:
    """Add earlier chains to later ones until pivots from ``floor`` up are distinct.

    Entries are below ``size``. Returns the new chains and their pivots, -1 for an empty chain.
    """
    pivots, owner = np.empty(len(chains.start) - 1, np.int64), np.full(size, -1)
    out = Chains(np.zeros_like(chains.start), np.empty(2 * (len(chains.entries) + size), np.int64))
    done = 0
    while (done := _reduce(chains, done, out, pivots, owner, floor)) < len(pivots):
        out = Chains(out.start, np.concatenate([out.entries, np.empty_like(out.entries)]))
    return Chains(out.start, out.entries[: out.start[-1]]), pivots


def cycle_basis(boundaries: np.ndarray, faces: int) -> tuple[Chains, np.ndarray]:
    """For simplices with these facets: whether each closes a cycle, and if so one that it tops.

    Each boundary is tagged with its simplex, below the faces, so the tags left when the faces have
    cancelled are the cycle.
    """
    count = len(boundaries)
    tagged = from_rows(np.column_stack([boundaries + count, np.arange(count)]))
    chains, pivots = reduced(tagged, count + faces, floor=count)
    return chains, pivots < count
