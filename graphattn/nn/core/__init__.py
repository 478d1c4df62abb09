"""What ``GraphBiasAttention`` and the accelerated PyG layers share. Nothing here is public.

A call of a ``layer`` checks its ``features``, reads its graph (``adjacency``), applies its linear
maps (``projection``) and sums its biases (``scores``). That makes an ``operation``, which runs
fused unless ``fusion`` finds that something needs the messages.
"""
