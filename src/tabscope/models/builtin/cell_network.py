"""The cell network: the tabpfn package's v2 architecture, with one feature per token."""

import torch
from torch import Tensor, nn

from tabscope.core.extras import require
from tabscope.models.builtin.network import MAX_CLASSES


class CellNetwork(nn.Module):
    """Gives tabpfn's network the call signature of ``RowNetwork``, for the trainer."""

    def __init__(self, width: int, layers: int, heads: int) -> None:
        super().__init__()
        require("tabpfn")
        from tabpfn.architectures import tabpfn_v2

        self.config = tabpfn_v2.TabPFNV2Config(
            emsize=width,
            nlayers=layers,
            nhead=heads,
            features_per_group=1,
            max_num_classes=MAX_CLASSES,
            num_buckets=-1,
        )
        self.tabpfn = tabpfn_v2.get_architecture(self.config)
        self.depth = layers  # the trainer starts with fewer: a fresh block changes nothing

    def forward(
        self, x: Tensor, y: Tensor, categorical: Tensor, classes: Tensor
    ) -> tuple[Tensor, None]:
        """Class logits for the rows of x (B, N + M, F) that follow the N labelled ones."""
        context = x[:, : y.shape[1]]
        mean = context.nanmean(1, keepdim=True)
        reach = 12 * (context - mean).square().nanmean(1, keepdim=True).sqrt()
        x = x.clamp(mean - reach, mean + reach)  # TabPFNClassifier tames outliers too
        blocks = self.tabpfn.blocks
        self.tabpfn.blocks = blocks[: self.depth]
        try:
            # In bfloat16 tabpfn would draw other column embeddings than it does in use.
            with torch.autocast(x.device.type, enabled=False):
                return self.tabpfn(x.transpose(0, 1), y.T).transpose(0, 1), None
        finally:
            self.tabpfn.blocks = blocks
