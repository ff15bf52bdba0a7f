"""Self-supervised pre-training: the corpus, the task sampler and the trainer."""

from tabscope.lab.pretrain.corpus import Corpus, prepare_corpus
from tabscope.lab.pretrain.settings import Settings, read_settings
from tabscope.lab.pretrain.trainer import train

__all__ = ["Corpus", "Settings", "prepare_corpus", "read_settings", "train"]
