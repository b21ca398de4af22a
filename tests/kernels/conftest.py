"""Runs Triton kernels on the GPU, or without one in Triton's interpreter."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import pytest
import torch


@pytest.fixture(scope="session")
def with_triton():
    """Call `function(device, ...)` where Triton kernels can run on that device's tensors."""
    pytest.importorskip("triton")
    if torch.cuda.is_available():
        yield lambda function, *arguments: function("cuda", *arguments)
        return
    # The interpreter is chosen when triton is first imported, so it needs a process of its own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with mock.patch.dict(os.environ, TRITON_INTERPRET="1", OMP_NUM_THREADS="1"):
            pool.submit(int).result()
        yield lambda function, *arguments: pool.submit(function, "cpu", *arguments).result()
