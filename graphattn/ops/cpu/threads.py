"""Runs a compiled kernel on several threads.

They are torch's own OpenMP threads where possible. Those spin for a while after every torch
operation, so a second pool would have to compete with them for the cores.
"""

import ctypes
import os
import threading
from array import array
from functools import cache
from typing import Any

import torch

from graphattn import _HOME_PROCESS

_function_at = cache(ctypes.CFUNCTYPE(None, ctypes.c_void_p))


def run(entry: int, words: array, num_threads: int, keep: object) -> None:
    """Call ``entry(words)`` on up to ``num_threads`` threads, without the GIL, and wait.

    ``keep`` owns the memory that the words point to.
    """
    argument = words.buffer_info()[0]
    if num_threads <= 1:
        _function_at(entry)(argument)
    elif os.getpid() == _HOME_PROCESS and (parallel := _openmp()):  # OpenMP hangs after a fork.
        parallel(entry, argument, num_threads, 0)
    else:
        _run_on_new_threads(_function_at(entry), argument, num_threads, (words, keep))


@cache
def _openmp() -> Any:
    """``GOMP_parallel`` from the runtime that torch is linked to, if it has one."""
    try:
        parallel = ctypes.CDLL(torch._C.__file__).GOMP_parallel
    except (OSError, AttributeError):
        return None
    parallel.restype = None
    parallel.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
    return parallel


def _run_on_new_threads(entry: Any, argument: int, num_threads: int, keep: object) -> None:
    """Each thread holds ``keep``, so a Ctrl-C here frees nothing under a running kernel."""

    def work(keep: object = keep) -> None:
        entry(argument)

    others = [threading.Thread(target=work) for _ in range(num_threads - 1)]
    for thread in others:
        thread.start()
    work()
    for thread in others:
        thread.join()
