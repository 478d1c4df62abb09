"""The weights that come with the package. ``training/pretraining.py`` makes them, and
``pretrained.md`` credits the graphs that they learned from."""

from pathlib import Path

import safetensors.torch
import torch

from graphattn.reasoning.network.attention import PathAttention, Shape
from graphattn.reasoning.network.encoder import Encoder

WEIGHTS = Path(__file__).with_name("pretrained.safetensors")


def new_network(num_relations: int = 0, seed: int = 0) -> PathAttention:
    """With random weights, on the CPU. Torch's own generator is left as it was."""
    with torch.random.fork_rng([]), torch.device("cpu"):
        torch.default_generator.manual_seed(seed)
        return PathAttention(Shape(), Encoder(Shape(), num_relations)).float()


def pretrained_network(num_relations: int = 0, seed: int = 0) -> PathAttention:
    """With ``num_relations``, it has room to learn about each of them."""
    network = new_network(num_relations, seed)
    network.load_state_dict(network.state_dict() | safetensors.torch.load(WEIGHTS.read_bytes()))
    return network
