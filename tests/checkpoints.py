"""Small checkpoints with random weights, in each outside library's own format."""

import json
from dataclasses import asdict
from pathlib import Path

import safetensors.torch
import torch

# The second stage of builtin-cell: trained, and a sixteenth of its size.
NARROW_CELL = Path(__file__).parent / "data" / "narrow-cell"
LAYERS = 3
_ROWS = {
    "embed_dim": 16,
    "dist_embed_num_blocks": 1,
    "dist_embed_num_heads": 2,
    "dist_embed_num_inducing_points": 8,
    "feat_agg_num_blocks": 2,
    "feat_agg_num_heads": 2,
    "feat_agg_num_cls_tokens": 2,
    "icl_num_heads": 2,
    "decoder_head_dim": 8,
    "decoder_num_heads": 2,
}
_CELLS = {"emsize": 32, "nhead": 2}
TABPFN = {
    "tabpfn_v2": _CELLS | {"features_per_group": 1},
    "tabpfn_v2_5": _CELLS | {"num_thinking_rows": 5},
    "tabpfn_v2_6": _CELLS | {"num_thinking_rows": 5},
    "tabpfn_v3": _ROWS,
    "tabpfn_v3_5": _ROWS,
}
ARCHITECTURES = (*TABPFN, "tabicl", "tabdpt")


def _awake(network):
    """Output projections start at zero, which would make every layer's state the same."""
    for parameter in network.parameters():
        if parameter.ndim > 1 and not parameter.any():
            torch.nn.init.normal_(parameter, std=0.2)
    return network.state_dict()


def _tabpfn(path, name, classify, classes=10, **limits):
    from tabpfn.architectures import ARCHITECTURES
    from tabpfn.constants import ModelVersion
    from tabpfn.inference_config import InferenceConfig

    both = name == "tabpfn_v3_5"
    config = TABPFN[name] | {
        "nlayers": LAYERS,
        "max_num_classes": classes * (classify or both),
        "num_buckets": 50,
    }
    module = ARCHITECTURES[name]
    state = _awake(module.get_architecture(module.parse_config(config)[0]))
    if not classify and "regression_borders" not in state:
        state["criterion.borders"] = torch.linspace(-4, 4, 51)
        state["criterion.losses_per_bucket"] = torch.zeros(50)
    inference = InferenceConfig.get_default(
        "multiclass" if classify else "regression", ModelVersion.V2_5
    )
    extra = {} if name == "tabpfn_v2" else {"inference_config": asdict(inference) | limits}
    torch.save({"state_dict": state, "config": config, "architecture_name": name, **extra}, path)


def _tabicl(path, classify):
    from tabicl._model.tabicl import TabICL

    config = {
        "max_classes": 10 * classify,
        "embed_dim": 16,
        "col_num_blocks": 1,
        "col_nhead": 2,
        "col_num_inds": 8,
        "row_num_blocks": 2,
        "row_nhead": 2,
        "row_num_cls": 2,
        "icl_num_blocks": LAYERS,
        "icl_nhead": 2,
        "zero_init": False,
    }
    torch.save({"config": config, "state_dict": TabICL(**config).state_dict()}, path)


def _tabdpt(path):
    from tabdpt.model import TabDPTModel

    shared = {
        "enc_cell_dim": 8,
        "regression_bin_count": 40,
        "regression_bin_min": -4.0,
        "regression_bin_max": 4.0,
        "nhead": 2,
        "nlayers": LAYERS,
        "y_encoder_dim": 8,
        "num_col_attn_layers": 1,
        "n_thinking_rows": 4,
    }
    network = TabDPTModel(
        0.0,
        n_out=10,
        nhid=32,
        ninp=32,
        num_features=12,
        base_len=16,
        max_len=512,
        use_flash=False,
        **shared,
    )
    model = shared | {
        "max_num_classes": 10,
        "ff_dim": 32,
        "emsize": 32,
        "max_num_features": 12,
        "min_eval_context": 16,
        "max_eval_context": 512,
    }
    config = {"env": {"device": "cpu"}, "training": {"dropout": 0.0}, "model": model}
    safetensors.torch.save_file(_awake(network), path, {"cfg": json.dumps(config)})


def checkpoint(folder, architecture, classify=True, **limits):
    """The ``LIBRARY:PATH`` of a checkpoint, which is written if it is not there yet.

    ``limits`` are a TabPFN's ``classes``, and fields of its inference config.
    """
    library = architecture.partition("_")[0]
    path = folder / f"{architecture}-{classify}.{'safetensors' if library == 'tabdpt' else 'ckpt'}"
    if not path.exists():
        torch.manual_seed(0)
        if library == "tabpfn":
            _tabpfn(path, architecture, classify, **limits)
        elif library == "tabicl":
            _tabicl(path, classify)
        else:
            _tabdpt(path)
    return f"{library}:{path}"
