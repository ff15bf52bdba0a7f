"""The topology section of an audit: the descriptors of one run, and what the report draws."""

import numpy as np

from tabscope import topology
from tabscope.api.layer_maps import flattened, spread_layers
from tabscope.assessment.topology import Complexes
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
    bars, counts = np.unique(barcode.rows(), axis=0, return_counts=True)
    loops = topology.longest_loops(graphs.points, graphs.edges)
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
            "bars": np.column_stack([bars, counts]).tolist(),
            "betti": [topology.betti_curve(barcode, dim).tolist() for dim in (0, 1)],
            "heat_map": [topology.heat_map(barcode, dim).tolist() for dim in (0, 1)],
            "long_bars": [
                {
                    "dim": 1,
                    "birth": loop.birth,
                    "death": loop.death,
                    "rows": rows[loop.points].tolist(),
                }
                for loop in loops
            ],
            "maps": {
                "layers": layers.tolist(),
                "tint": tint[drawn].tolist(),
                "points": flattened(states[np.ix_(layers, drawn)]),
            },
        }
    )
