"""The topology engine beside the baseline: scikit-learn's neighbours and a cone reduced by lophat."""

import importlib
import inspect
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from baseline import peer_zigzag
from baseline.stacks import make_stack
from threadpoolctl import threadpool_limits
from timing import process, timed

from tabscope import synthetic, topology
from tabscope.core.sample import Sample
from tabscope.models import Capture, condition, load_model

K = 4
REDUCTIONS = {"lophat": "compute_pairings", "dionysus": "homology_persistence"}


def _against_baseline(
    count: int, graphs: list[np.ndarray], backend: str = "lophat"
) -> tuple[float, float]:
    ours, barcode = timed(topology.zigzag_from_graphs, count, graphs, repeats=5)
    theirs, bars = timed(peer_zigzag.bars_from_edges, count, graphs, 1, backend, repeats=1)
    if not np.array_equal(barcode.rows(), bars):
        raise SystemExit(f"The bars differ from those of {backend}.")
    return ours, theirs


def _against_peer(count: int, graphs: list[np.ndarray], backend: str) -> str:
    """Beside the peer's whole route, and beside the one native call that reduces its matrix."""
    module = importlib.import_module(backend)
    native, spent = getattr(module, REDUCTIONS[backend]), []

    def reduction(*arguments: Any, **options: Any) -> Any:
        seconds, result = timed(lambda: native(*arguments, **options), repeats=1)
        spent.append(seconds)
        return result

    with threadpool_limits(1), mock.patch.object(module, REDUCTIONS[backend], reduction):
        ours, theirs = _against_baseline(count, graphs, backend)
    return f"{_ratio(ours, theirs)}; {sum(spent) / ours:.1f} times its reduction alone (bars equal)"


def _has_dionysus() -> bool:
    try:
        return hasattr(importlib.import_module("dionysus"), "fast_zigzag")
    except ImportError:
        return False


def _ratio(ours: float, theirs: float) -> str:
    return f"{ours:.3f} s against {theirs:.2f} s: {theirs / ours:.1f} times as fast"


def _stages(stack: np.ndarray) -> Iterator[str]:
    with threadpool_limits(1):
        ours, graphs = timed(topology.knn_graphs, stack)
        theirs, their_graphs = timed(
            lambda: [peer_zigzag.knn_edges(x, K) for x in stack], repeats=2
        )
        barcodes = _against_baseline(stack.shape[1], graphs)
        whole = timed(topology.zigzag, stack)[0]
    differing = sum(
        len(set(map(tuple, a)) ^ set(map(tuple, b)))
        for a, b in zip(graphs, their_graphs, strict=True)
    )
    yield f"neighbours: {_ratio(ours, theirs)} ({differing} edges differ)"
    yield f"barcode:    {_ratio(*barcodes)} (bars equal)"
    yield f"together:   {_ratio(whole, theirs + barcodes[1])}"


def barcode() -> Iterator[str]:
    """Graphs to barcode"""
    backends = ["lophat"]
    if _has_dionysus():
        backends.append("dionysus")
    else:
        yield "dionysus: skipped, as version 2.2 or later cannot be imported"
    cases = [(5000, K, churn) for churn in (0.05, 0.1, 0.3, 0.6, 0.9)] + [(1500, 30, 0.05)]
    for count, k, churn in cases:
        graphs = topology.knn_graphs(make_stack(count, churn=churn), k)
        yield f"{count:,} points, k = {k}, churn {churn}"
        # At high churn Dionysus is the slower peer, and would double the run.
        for backend in backends if churn <= 0.3 else backends[:1]:
            yield f"  {backend}: {_against_peer(count, graphs, backend)}"


def scale() -> Iterator[str]:
    """Graphs to barcode, 50,000 points against 5,000"""
    for churn in (0.3, 0.6):
        graphs = {n: topology.knn_graphs(make_stack(n, churn=churn)) for n in (5000, 50000)}
        small, large = (
            timed(topology.zigzag_from_graphs, *pair, repeats=5)[0] for pair in graphs.items()
        )
        with tempfile.TemporaryDirectory() as folder:
            np.savez(path := Path(folder, "graphs.npz"), *graphs[50000])
            load = f"import numpy; from tabscope import topology; graphs = numpy.load({str(path)!r}).values()"
            peak = process("-c", f"{load}; topology.zigzag_from_graphs(50000, graphs)")[1]
        yield (
            f"churn {churn}: {large:.3f} s against {small:.3f} s: "
            f"{large / small:.1f} times the time; {peak:.0f} MB in all"
        )


def states() -> Iterator[str]:
    """States to barcode, 5,000 points of width 192, churn 0.9"""
    yield from _stages(make_stack(5000, dim=192, churn=0.9))


def _docstring_states() -> np.ndarray:
    """DistilGPT-2's last token after each block, for 2,000 paragraphs of Python's own docstrings."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    names = (
        "argparse ast asyncio builtins calendar codecs collections configparser dataclasses "
        "datetime decimal difflib doctest email.message enum fractions ftplib functools "
        "http.client imaplib inspect io ipaddress itertools json logging mailbox math optparse os "
        "pathlib pdb pickle pydoc random re shutil smtplib socket ssl statistics string subprocess "
        "sys tarfile tempfile threading time typing unittest urllib.request zipfile"
    )
    members = [
        m
        for name in names.split()
        for _, m in inspect.getmembers(importlib.import_module(name), callable)
    ]
    members += [
        m for kind in members if inspect.isclass(kind) for m in vars(kind).values() if callable(m)
    ]
    found = (
        " ".join(part.split()) for m in members for part in (inspect.getdoc(m) or "").split("\n\n")
    )
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    distinct = dict.fromkeys(
        tuple(tokenizer(text)["input_ids"][:24]) for text in found if len(text) > 50
    )
    by_length: dict[int, list[tuple[int, ...]]] = {}
    for tokens in list(distinct)[:2000]:
        by_length.setdefault(len(tokens), []).append(tokens)
    model, parts = AutoModel.from_pretrained("distilbert/distilgpt2"), []
    with torch.no_grad():
        for batch in (
            part for rows in by_length.values() for part in torch.tensor(rows).split(128)
        ):
            parts.append(
                torch.stack(model(batch, output_hidden_states=True).hidden_states[1:])[
                    :, :, -1
                ].clone()
            )
    return torch.cat(parts, 1).numpy()


def real_states() -> Iterator[str]:
    """States to barcode, on real states"""
    task = synthetic.make("torus", level=3, n_context=1000, n_query=5000)
    predictor = condition(
        load_model("builtin"), Sample.of_numbers(task.x_context, task.y_context, 2), 0
    )
    stacks = {
        "builtin": predictor.run(task.x_query, Capture()).states,
        "DistilGPT-2": _docstring_states(),
    }
    for name, stack in stacks.items():
        yield f"{name}, {stack.shape}"
        yield from (f"  {line}" for line in _stages(stack))


def threads() -> Iterator[str]:
    """Two threads against one, 5,000 points of width 192, churn 0.9"""
    stack = make_stack(5000, dim=192, churn=0.9)
    other = stack[1].T.copy()
    for name, work in (
        ("states to barcode", lambda: topology.zigzag(stack)),
        ("matrix product", lambda: stack[0] @ other),
    ):
        times = []
        for count in (1, 2):
            with threadpool_limits(count):
                times.append(timed(work, repeats=5)[0])
        yield f"{name}: {_ratio(times[1], times[0])}"


def approximate() -> Iterator[str]:
    """Approximate against exact neighbours, one layer of 120,000 points of width 64"""
    import faiss  # noqa: F401  (loaded now, so that its threads are limited too)

    rng = np.random.default_rng(0)
    for dimensions in (3, 16):
        layer = (
            rng.standard_normal((1, 120_000, dimensions)) @ rng.standard_normal((dimensions, 64))
        ).astype("f4")
        with threadpool_limits(1):
            rough, barcode = timed(lambda x=layer: topology.zigzag(x, approximate=True), repeats=1)
            exact = timed(topology.zigzag, layer, repeats=1)[0]
        yield f"a cloud of {dimensions} dimensions: {_ratio(rough, exact)}; recall {barcode.recall:.3f}"
