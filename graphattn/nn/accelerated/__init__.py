"""PyG's attention layers on the fused kernel, one to a file, and the call that swaps them in."""
