"""The topology section of an audit: the descriptors of one run, and what the report draws."""

import numpy as np

from tabscope import topology
from tabscope.auditing.sections.layer_maps import flattened, spread_layers
from tabscope.auditing.topology import Complexes
from tabscope.core import audit_schema as schema

_DRAWN_POINTS, _DRAWN_LAYERS = 300, 12


def topology_section(
    states: np.ndarray,
    complexes: Complexes,
    rows: np.ndarray,
    tint: np.ndarray,
    scope: str,
    reference: schema.TopologyReference,
) -> schema.Topology:
    """Describe states (layers, points, width). ``rows`` numbers the points; ``tint`` colours them."""
    graphs = complexes.graphs(states)
    barcode = complexes.barcode(graphs)
    loops = topology.longest_loops(graphs.points, graphs.edges)
    pieces = topology.longest_pieces(graphs.points, graphs.edges)
    drawn = np.unique(np.linspace(0, graphs.points - 1, _DRAWN_POINTS).astype(int))
    layers = spread_layers(len(states), _DRAWN_LAYERS)
    return schema.Topology.model_validate(
        {
            "scope": scope,
            "reference": reference,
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
