"""Builds the Cython core once for each instruction level. Everything else is in pyproject.toml."""

import os
import sysconfig
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Module: (floats in one row of a register tile, GCC and Clang flags, MSVC flags)
LEVELS = {
    "_core": (8, [], []),
    "_core_avx2": (16, ["-mavx2", "-mfma"], ["/arch:AVX2"]),
    "_core_avx512": (
        64,
        ["-mfma", "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl", "-mprefer-vector-width=512"],
        ["/arch:AVX512"],
    ),
}
# No -ffast-math: NaN carries meaning, and sums must keep their order.
UNIX_FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv"]
# Both stop GCC from unrolling the loops over lanes before it has vectorised them.
GCC_FLAGS = ["-fno-loop-unroll-and-jam", "--param=max-completely-peel-times=7"]


class BuildExt(build_ext):
    """Adds the flags that suit the compiler in use."""

    def build_extension(self, ext: Extension) -> None:
        _, unix, msvc = LEVELS[ext.name.rpartition(".")[2]]
        if self.compiler.compiler_type == "msvc":
            ext.extra_compile_args = ["/O2", *msvc]
        else:
            clang = "clang" in " ".join(self.compiler.compiler_so) or "macosx" in sysconfig.get_platform()
            ext.extra_compile_args = UNIX_FLAGS + unix + ([] if clang else GCC_FLAGS)
        super().build_extension(ext)


x86 = sysconfig.get_platform().endswith(("x86_64", "amd64"))
modules = list(LEVELS) if x86 else ["_core"]
if only := os.environ.get("CUBANZ_BUILD_ONLY"):  # one key of LEVELS, for a quick build that is not shipped
    modules = [only]
extensions = [
    Extension(
        f"cubanz.{name}",
        [f"cubanz/{name}.pyx"],
        depends=glob("cubanz/kernels/*.pxi"),
        define_macros=[("TILE", str(LEVELS[name][0])), ("Py_LIMITED_API", "0x030B0000")],
        py_limited_api=True,
    )
    for name in modules
]
checked = os.environ.get("CUBANZ_BOUNDSCHECK") == "1"
directives = {
    "language_level": 3,
    "boundscheck": checked,
    "initializedcheck": checked,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
}
setup(
    ext_modules=cythonize(extensions, build_dir="build/cython", compiler_directives=directives),
    cmdclass={"build_ext": BuildExt},
    options={"bdist_wheel": {"py_limited_api": "cp311"}, "build_ext": {"parallel": len(extensions)}},
)
