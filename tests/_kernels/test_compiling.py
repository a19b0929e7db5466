"""Compiling the kernels: the cache, the target processor, and running without a compiler."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from llvmlite import binding, ir

from downsift._kernels import dot8, simd
from downsift._kernels.jit import kernel


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    tests_directory = Path(__file__).parent.parent
    return subprocess.run(
        command, env=os.environ | environment, cwd=tests_directory, capture_output=True, text=True
    )


@pytest.fixture
def make_kernel(tmp_path, monkeypatch):
    """Return a factory that recreates the same kernel, as a new process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def compile_kernel():
        def get_first(values):
            return values[0]

        return kernel(get_first)

    return compile_kernel


def test_kernel_caches_one_file_per_signature(make_kernel, tmp_path):
    for dtype in (np.float32, np.float64):
        make_kernel()(np.ones(1, dtype))
    assert len(list(tmp_path.rglob("*.nb?"))) == 2
    reloaded_kernel = make_kernel()
    assert [reloaded_kernel(np.full(1, 0.5, dtype)) for dtype in (np.float32, np.float64)] == [
        0.5,
        0.5,
    ]
    assert len(reloaded_kernel.stats.cache_hits) == 2


@pytest.mark.parametrize("corrupt", [lambda data: b"", lambda data: data[:-9] + b"123456789"])
def test_kernel_recompiles_once_after_cache_corruption(corrupt, make_kernel, tmp_path):
    make_kernel()(np.ones(1))
    (path,) = tmp_path.rglob("*.nbc")
    path.write_bytes(corrupt(path.read_bytes()))
    for hits in (0, 1):
        reloaded_kernel = make_kernel()
        assert reloaded_kernel(np.ones(1)) == 1
        assert len(reloaded_kernel.stats.cache_hits) == hits


def test_kernel_runs_when_cache_disk_is_full(make_kernel, monkeypatch):
    def fail(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fail)
    assert make_kernel()(np.ones(1)) == 1


def test_numba_disable_jit_fails_only_neighbor_search():
    process = run_python(
        "from downsift import *; data = [[0], [1], [2]], [0, 1, 1];"
        "print(len(RandomUnderSampler().fit_resample(*data)[0])); TomekLinks().fit_resample(*data)",
        NUMBA_DISABLE_JIT="1",
    )
    assert process.stdout == "2\n"
    assert "need Numba's JIT" in process.stderr.splitlines()[-1]


@pytest.mark.parametrize(("features", "expected"), [("+avx2", False), ("+avx2,+avx512f", True)])
def test_has_avx512_follows_compile_target(features, expected):
    code = "from downsift._kernels.simd import HAS_AVX512; print(HAS_AVX512)"
    assert run_python(code, NUMBA_CPU_FEATURES=features).stdout == f"{expected}\n"


def test_leaf_scan_with_has_avx512_inverted(tmp_path):
    code = f"""
from downsift._kernels import simd
simd.HAS_AVX512 = {not simd.HAS_AVX512}
import numpy as np, downsift, reference
rng = np.random.default_rng(0)
X, y = rng.integers(4, size=(500, 6)) * 1.0, rng.random(500) < 0.2
sampler = downsift.EditedNearestNeighbours(categorical=[5], scale=False)
sampler.fit_resample(X, y)
D = reference.squared_distances(X[:, :5]) + 2 * (X[:, 5:] != X[:, 5])
assert np.array_equal(sampler.sample_indices_, reference.enn(D, y, {{False}}, 3, "all"))
"""
    process = run_python(code, NUMBA_CACHE_DIR=str(tmp_path))
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize(
    "instruction", dot8.INSTRUCTIONS, ids=lambda instruction: instruction.cpu_feature
)
def test_dot8_instruction_gives_exact_neighbors(instruction):
    if instruction.cpu_feature not in simd.CPU_FEATURES or instruction is dot8.INSTRUCTION:
        pytest.skip("the instruction is unsupported, or is the default that other tests cover")
    code = f"""
from _neighbors.test_quantized_scan import INSTRUCTION, WIDE_GENERATORS, is_exact
assert INSTRUCTION.cpu_feature == {instruction.cpu_feature!r}
styles = [style for style in WIDE_GENERATORS if style != "float32"]
assert all(is_exact(style, 131, farthest) for style in styles for farthest in (False, True))
"""
    features = f"+avx2,+fma,{instruction.cpu_feature}"
    process = run_python(code, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES=features)
    assert process.returncode == 0, process.stderr


@pytest.fixture
def arm():
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    try:
        return binding.Target.from_triple("aarch64-unknown-linux-gnu")
    except RuntimeError:
        pytest.skip("this llvmlite was built without Arm")


@pytest.mark.parametrize(
    ("triple", "cpu_name", "expected"),
    [
        ("aarch64-unknown-linux-gnu", "neoverse-n1", True),
        ("arm64-apple-darwin", "apple-m1", True),
        ("aarch64-unknown-linux-gnu", "cortex-a72", False),
        ("aarch64-unknown-linux-gnu", "generic", False),
        ("x86_64-unknown-linux-gnu", "znver3", False),
    ],
)
def test_arm_dot_product_is_detected_from_cpu_name(arm, triple, cpu_name, expected):
    assert dot8.has_arm_dot_product(triple, cpu_name) == expected


def test_dot8_arm_instruction_compiles(arm):
    module = ir.Module()
    word = ir.IntType(32)
    signature = ir.FunctionType(ir.VoidType(), [word.as_pointer()] * 3 + [ir.IntType(64)])
    function = ir.Function(module, signature, "products")
    builder = ir.IRBuilder(function.append_basic_block())
    leaf, query, out, n_words = function.args
    dot8.INSTRUCTIONS[-1].emit_products(
        builder, leaf, [query], dot8.WordRange(n_words.type(0), n_words, n_words), out
    )
    builder.ret_void()
    machine = arm.create_target_machine(features="+neon,+dotprod")
    assert machine.emit_assembly(binding.parse_assembly(str(module))).count("sdot") == 16
