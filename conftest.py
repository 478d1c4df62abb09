import sys
from importlib.util import find_spec

# Triton is published for Linux alone. There, a missing one must fail the run.
if sys.platform != "linux" and not find_spec("triton"):
    collect_ignore_glob = ["graphattn/ops/cuda/*", "tests/ops/cuda/*"]
