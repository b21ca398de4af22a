"""Sets the process up to run the models."""

import atexit
import ctypes
import gc
import logging
import platform
import sys
from functools import cache

from threadpoolctl import threadpool_limits

from tickertide.errors import InputError
from tickertide.extras import require

_MALLOC_OPTIONS = {-1: 128 << 20, -2: 32 << 20, -3: 32 << 20}  # M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD


@cache
def choose_device(device: str) -> str:
    """Resolve "auto". Without NVIDIA's driver this does not import torch, which takes seconds."""
    if device == "cpu" or (device != "cuda" and not _has_driver()):
        return "cpu"
    try:
        require("gpu", "--device cuda" if device == "cuda" else "the GPU")
    except InputError as error:
        if device == "cuda":
            raise
        logging.getLogger(__name__).warning("running on the CPU, since %s", error)
        return "cpu"
    import torch

    if torch.cuda.is_available():
        return "cuda"
    if device == "cuda":
        raise InputError("--device cuda: there is no CUDA device here; use --device cpu")
    return "cpu"


def limit_threads(threads: int) -> None:
    """Once the models are loaded: only training, full-size models and a GPU bring torch in."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(threads)
    threadpool_limits(threads, "blas")


def spare_the_collector() -> None:
    """Once all is loaded. A full collection over the libraries' objects stops the process for 0.1 s.

    glibc is asked to keep freed memory, since mapping a batch's arrays anew can cost as much as filling them.
    """
    gc.freeze()
    # Triton would report what is frozen as leaks.
    atexit.register(lambda: gc.unfreeze() if "triton" in sys.modules else None)
    gc.set_threshold(50_000, 10, 10)
    if platform.libc_ver()[0] == "glibc":
        for option, size in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, size)


def _has_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True
