"""Builds the fused update and the twin. The rest of the project is described in pyproject.toml."""

from glob import glob

from setuptools import Extension, setup

kernel = Extension(
    "competitor.learners.ddpg._kernel",
    ["competitor/learners/ddpg/kernel.c", "competitor/learners/ddpg/kernel_avx512.c"],
    depends=sorted(glob("competitor/learners/ddpg/*.h")),
    libraries=["m", "pthread"],
    # These let loops vectorise. Unlike -ffast-math, they keep NaN and the process's rounding.
    extra_compile_args=["-O3", "-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math"],
    py_limited_api=True,  # a plain library for ctypes, so one build serves every Python
    optional=True,  # without a compiler, torch does the update
)

twin = Extension(
    "competitor.tasks.osim.twin._native",
    ["competitor/tasks/osim/twin/c/twin.c"],
    depends=sorted(glob("competitor/tasks/osim/twin/c/*.[ch]")),  # which puts them in the sdist
    libraries=["m"],
    # No fused multiply-adds, so that the rounding does not depend on the CPU that has them.
    # No exported function takes a vector, so how vectors are passed (psabi) does not matter.
    extra_compile_args=[
        *("-O3", "-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden", "-Wno-psabi"),
    ],
    py_limited_api=True,
    optional=True,  # without a compiler, engine=twin says so
)

setup(ext_modules=[kernel, twin])
