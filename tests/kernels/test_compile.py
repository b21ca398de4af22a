"""Builds every Triton kernel for the A100 and the H100, which needs no GPU."""

import re
import subprocess

import pytest

triton = pytest.importorskip("triton")

from triton.backends.compiler import GPUTarget  # noqa: E402
from triton.compiler import ASTSource  # noqa: E402

from tickertide.kernels import attention_triton as attention  # noqa: E402
from tickertide.kernels import lstm_triton as lstm  # noqa: E402

SHARED_BYTES = 99 * 1024  # what a block may have on the smallest GPUs since Ampere


def fold(weights):
    types = f"*fp32 *fp32 {weights} *fp32 i32 i32 i32"
    return (
        attention.fold_kernel,
        types,
        attention.embedding_shape(128) | attention.FOLD_TILE,
        attention.LAUNCH,
    )


def scan(hidden, rows):
    types = f"*fp32 *fp32 *i32 *i64 *i64 {rows} *fp32 *fp32 i32 i32"
    return lstm.scan_kernel, types, lstm.scan_shape(hidden) | lstm.SCAN_TILE, lstm.scan_launch(hidden)


KERNELS = {
    "fold": fold(None),
    "fold with weights": fold("*fp32"),
    "merge": (
        attention.merge_kernel,
        "*fp32 *fp64 *fp64 *fp64 *fp64 *fp64 i32 i32",
        attention.embedding_shape(128) | attention.MERGE_TILE,
        attention.LAUNCH,
    ),
    "readout": (
        attention.readout_kernel,
        "*fp64 *fp64 *fp64 *fp64 *fp32 *fp32 *u1 *fp32 *fp32 *fp32 *i64 i32 i32",
        attention.readout_shape(128, 11, 4) | attention.READOUT_TILE,
        attention.LAUNCH,
    ),
    "the embedder's scan": scan(64, "*i64"),
    "the tagger's scan": scan(128, None),
}


def build(name, capability):
    """Compile as a launch would, where a pointer is known to be aligned unless the kernel opts out."""
    kernel, types, constants, options = KERNELS[name]
    signature, constants, aligned = {}, dict(constants), {}
    for parameter, kind in zip(kernel.params, types.split() + ["constexpr"] * len(constants), strict=True):
        if kind == "None":
            kind, constants[parameter.name] = "constexpr", None
        elif kind.startswith("*") and not parameter.do_not_specialize:
            aligned[parameter.num,] = [["tt.divisibility", 16]]
        signature[parameter.name] = kind
    source = ASTSource(kernel, signature, constants, aligned)
    return triton.compile(source, target=GPUTarget("cuda", capability, 32), options=options)


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize("name", KERNELS)
def test_kernel_compiles_without_spills_or_tf32(tmp_path, name, capability):
    compiled = build(name, capability)
    cubin = tmp_path / "kernel.cubin"
    cubin.write_bytes(compiled.asm["cubin"])
    usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin], text=True)
    assert re.findall(r"(?:STACK|LOCAL):(\d+)", usage) == ["0", "0"], usage
    assert compiled.metadata.shared <= SHARED_BYTES
    assert ".tf32" not in compiled.asm["ptx"]


@pytest.mark.parametrize("name", KERNELS)
def test_no_size_is_specialised_on(name):
    kernel, types, _, _ = KERNELS[name]
    sizes = [
        parameter for parameter, kind in zip(kernel.params, types.split(), strict=False) if kind == "i32"
    ]
    assert sizes
    assert all(size.do_not_specialize for size in sizes)
