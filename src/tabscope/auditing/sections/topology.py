"""The topology section of an audit: the descriptors of one run, and what the report draws."""

import numpy as np

from tabscope import topology
from tabscope.auditing.sections.layer_maps import fifths, flattened, spread_layers
from tabscope.auditing.topology import TopologyReference
from tabscope.core import audit_schema as schema
from tabscope.estimation.comparison import Comparison
from tabscope.estimation.fitted_context import MOST_DESCRIBED
from tabscope.models.cutting import Cut
from tabscope.tables import Table

_DRAWN_POINTS, _DRAWN_LAYERS = 300, 12


def topology_section(
    reference: TopologyReference, context: Table, query: Table, comparison: Comparison
) -> schema.Topology:
    """The descriptors and pictures of the hidden states of the scope's rows."""
    fitted, scope = comparison.fitted, reference.capture.scope
    kept = comparison.plain.with_classes(0).pick(MOST_DESCRIBED, fitted.seed)
    kept = comparison.query.plain_rows[kept]
    states = fitted.audited.predictor.states(comparison.query.x[kept], reference.capture)
    if scope == "query":
        rows = query.frame.index.to_numpy()[kept]
        tint = comparison.prediction.point[kept]
    else:
        read = Cut.of(fitted.context, states.shape[1], fitted.seed).rows
        rows = context.frame.index.to_numpy()[read]
        tint = fitted.context.y[read]
    if not fitted.context.classes:
        tint = fifths(tint, tint)

    complexes = reference.complexes
    graphs = complexes.graphs(states)
    barcode = complexes.barcode(graphs)
    loops = topology.longest_loops(graphs.points, graphs.edges)
    pieces = topology.longest_pieces(graphs.points, graphs.edges)
    drawn = np.unique(np.linspace(0, graphs.points - 1, _DRAWN_POINTS).astype(int))
    layers = spread_layers(len(states), _DRAWN_LAYERS)
    return schema.Topology.model_validate(
        {
            "scope": scope,
            "reference": reference.compare(comparison.plain),
            "k": min(int(complexes.k), graphs.points - 1),
            "metric": complexes.metric,
            "graph": complexes.graph,
            "layers": barcode.layers,
            "points": graphs.points,
            **topology.describe(barcode),
            "bars": barcode.counted().tolist(),
            "betti": [topology.betti_curve(barcode, dim).tolist() for dim in (0, 1)],
            "heat_map": [topology.heat_map(barcode, dim).tolist() for dim in (0, 1)],
            "long_bars": [_long_bar(1, loop, rows) for loop in loops],
            "long_pieces": [_long_bar(0, piece, rows) for piece in pieces],
            "maps": {
                "layers": layers.tolist(),
                "tint": tint[drawn].tolist(),
                "points": flattened(states[np.ix_(layers, drawn)]),
            },
        }
    )


def _long_bar(dim: int, bar: topology.Loop | topology.Piece, rows: np.ndarray) -> schema.LongBar:
    return schema.LongBar(dim=dim, birth=bar.birth, death=bar.death, rows=rows[bar.points].tolist())
