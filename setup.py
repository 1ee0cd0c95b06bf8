"""Builds the fused update. The rest of the project is described in pyproject.toml."""

from setuptools import Extension, setup

kernel = Extension(
    "competitor.learners.ddpg._kernel",
    ["competitor/learners/ddpg/kernel.c", "competitor/learners/ddpg/kernel_avx512.c"],
    libraries=["m"],
    # These let loops vectorise. Unlike -ffast-math, they keep NaN and the process's rounding.
    extra_compile_args=["-O3", "-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math"],
    py_limited_api=True,  # a plain library for ctypes, so one build serves every Python
    optional=True,  # without a compiler, torch does the update
)

setup(ext_modules=[kernel])
