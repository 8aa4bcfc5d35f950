"""Remove from the running virtual environment what a serving reconiq never uses. The CPU image's build runs this.

Wheels are built for every user: they carry test data, C libraries for other languages and dozens of codecs.
Every package keeps its licence, and its metadata for vulnerability scanners.
"""

import filecmp
import importlib
import json
import pkgutil
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

PACKAGES = Path(sysconfig.get_path("platlib"))
UNUSED = [
    *("**/tests", "**/*.pyi", "**/*.pxd", "**/*.pyx", "**/*.h", "**/*.a"),
    "onnxruntime/capi/libonnxruntime.so*",  # for C programs; the Python module holds its own copy
    *(f"onnxruntime/{part}" for part in ("quantization", "tools", "transformers")),
    "plotly/[!p]*",  # The pages need only plotly.min.js.
    "plotly/package_data/[!p]*",
    "narwhals",  # Only plotly's Python uses it.
    "pygments/lexers/[!_ps]*",  # Tracebacks need only python.py and special.py.
    "PIL/_avif.*",
    "pydicom/data/test_files",
    *(f"scipy/{part}" for part in ("cluster", "datasets", "io", "odr")),
]
# Stripping can corrupt a library whose dependencies were renamed when its wheel was built, so those are left.
RENAMED = re.compile(r"-[0-9a-f]{8}[.-]")


def remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def needs(library: Path) -> str:
    """The paths of all the libraries that this one loads."""
    return subprocess.check_output(["ldd", library], text=True)


def load_reconiq() -> None:
    """Import every module, and every codec that one names. Python caches the bytecode of just what it imports."""
    import imagecodecs

    import reconiq

    for module in pkgutil.walk_packages(reconiq.__path__, "reconiq."):
        if not module.name.endswith(("__main__", ".env")):  # These two act when they are imported.
            importlib.import_module(module.name)
    for source in PACKAGES.glob("reconiq/**/*.py"):
        for name in re.findall(r"imagecodecs\.(\w+)", source.read_text()):
            getattr(imagecodecs, name)


def codecs() -> dict[str, Path]:
    return {f"imagecodecs.{each.name.partition('.')[0]}": each for each in PACKAGES.glob("imagecodecs/*.so")}


def symbols_of(library: Path, which: str = "--defined-only") -> dict[str, str]:
    """The version of each symbol that a library defines, or that it needs."""
    listing = subprocess.check_output(["nm", "--dynamic", which, library], text=True)
    return dict(re.findall(r" [BDRTU] (\w+)(?:@@?(\S+))?", listing))


def rebuild(library: Path, assembly: str, script: str, *options: str | Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "script").write_text(script)
        subprocess.run(["as", "-o", "code.o"], input=assembly, text=True, cwd=folder, check=True)
        link = ["ld", "-shared", "-z", "noexecstack", "-soname", library.name, "-o", library]
        subprocess.run([*link, "code.o", "script", *options], cwd=folder, check=True)


def give_opencv_scipys_openblas() -> None:
    """Each brings a copy, of 45 and 30 MB. SciPy's has the same functions under a prefix, so OpenCV's jumps to them."""
    [own] = PACKAGES.glob("opencv_python_headless.libs/libopenblas*")
    [shared] = PACKAGES.glob("scipy.libs/libscipy_openblas*")
    [opencv] = PACKAGES.glob("cv2/cv2*.so")
    jump = {"x86_64": "jmp scipy_{0}@PLT", "aarch64": "b scipy_{0}"}[platform.machine()]
    used = symbols_of(opencv, "--undefined-only").keys() & symbols_of(own).keys()
    assembly = "".join(
        f".globl {{0}}\n.type {{0}}, %function\n{{0}}: {jump}\n".format(name) for name in sorted(used)
    )
    rebuild(own, assembly, "", shared, "--no-undefined", "-rpath", shared.parent)


def hollow_out_opencvs_video_codecs() -> None:
    """OpenCV will not load without FFmpeg and the AV1 codecs, which take 50 MB and which only video and AVIF need.

    Each is replaced by a library that has the same symbols and no code.
    """
    for name in ("avcodec", "avformat", "avutil", "swscale", "aom", "dav1d"):
        [library] = PACKAGES.glob(f"opencv_python_headless.libs/lib{name}-*")
        symbols = symbols_of(library)
        script = "".join(f"{symbol} = 1;" for symbol in symbols)
        script += "".join(f"VERSION {{ {each} {{ global: *; }}; }}" for each in set(symbols.values()) if each)
        rebuild(library, "", script)


def extensions() -> list[Path]:
    return [each for each in PACKAGES.rglob("*.so") if each.parent.suffix != ".libs"]


def strip_extensions() -> None:
    """Remove their debugging symbols. This rewrites the files, so it must be done before any is loaded."""
    for extension in extensions():
        if not RENAMED.search(needs(extension)):
            subprocess.run(["strip", "--strip-unneeded", extension], check=True)


def remove_unneeded_libraries() -> None:
    needed = "".join(map(needs, extensions()))
    kept: dict[str, Path] = {}
    for library in sorted(PACKAGES.glob("*.libs/*")):
        if f"/{library.name} " not in needed:
            library.unlink()
        elif (first := kept.setdefault(library.name, library)) != library and filecmp.cmp(
            first, library, False
        ):
            library.unlink()
            library.symlink_to(first)


def shrink() -> None:
    for pattern in UNUSED:
        for path in list(PACKAGES.glob(pattern)):
            remove(path)
    for table in PACKAGES.glob("highdicom/_standard/*.json"):  # Half of each is indentation.
        table.write_text(json.dumps(json.loads(table.read_bytes()), separators=(",", ":")))
    give_opencv_scipys_openblas()
    hollow_out_opencvs_video_codecs()
    strip_extensions()
    load_reconiq()
    for module, codec in codecs().items():
        if module not in sys.modules:
            codec.unlink()
    remove_unneeded_libraries()


def check() -> None:
    """Fail the build unless everything still loads. imagecodecs would hide a broken codec until it was called."""
    load_reconiq()
    for module in codecs():
        importlib.import_module(module)
    import cv2
    import numpy as np

    matrix = np.random.default_rng(0).random(
        (300, 300)
    )  # OpenCV uses BLAS and LAPACK only for large matrices.
    np.testing.assert_allclose(cv2.gemm(matrix, matrix, 1, None, 0), matrix @ matrix)
    np.testing.assert_allclose(cv2.SVDecomp(matrix)[0].ravel(), np.linalg.svdvals(matrix), atol=1e-9)


if __name__ == "__main__":
    if "--check" in sys.argv:
        check()
    else:
        shrink()
