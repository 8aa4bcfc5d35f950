"""Write the Python stubs of protos/ into services/, or with --check fail if the committed ones are stale."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

PROTOS = Path(__file__).resolve().parent
SERVICES = PROTOS.parent / "services"
PACKAGES = {
    "reconiq/v1": "The reconiq.v1 messages and stubs",
    "reconiq/inference": "The Open Inference Protocol's messages",
}


def protoc(package: str, folder: Path, plugins: list[str]) -> None:
    tools = Path(sys.executable).parent
    options = [f"--plugin=protoc-gen-{name}={tools / f'protoc-gen-{name}'}" for name in ("mypy", "mypy_grpc")]
    outputs = [f"--{name}_out={'quiet:' * name.startswith('mypy')}{folder}" for name in plugins]
    command = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTOS}", *options, *outputs]
    subprocess.run([*command, *sorted((PROTOS / package).glob("*.proto"))], check=True)


def stubs_in(folder: Path) -> dict[Path, str]:
    paths = [path for package in PACKAGES for path in (folder / package).glob("*.py*")]
    return {path.relative_to(folder): path.read_text() for path in paths}


def fresh_stubs() -> dict[Path, str]:
    with tempfile.TemporaryDirectory() as folder:
        protoc("reconiq/v1", Path(folder), ["python", "mypy", "grpc_python", "mypy_grpc"])
        protoc("reconiq/inference", Path(folder), ["python", "mypy"])
        stubs = stubs_in(Path(folder))
    # tritonclient and MLServer register the same names in protobuf's default pool, which refuses doubles.
    shared = Path("reconiq/inference/open_inference_pb2.py")
    stubs[shared] = stubs[shared].replace("_descriptor_pool.Default()", "_descriptor_pool.DescriptorPool()")
    for package, summary in PACKAGES.items():
        stubs[Path(package, "__init__.py")] = f'"""{summary}, written by protos/generate.py."""\n'
    return {path: text for path, text in stubs.items() if "_grpc" not in path.name or "Stub" in text}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; exit 1 if any stub differs")
    check = parser.parse_args().check
    fresh, committed = fresh_stubs(), stubs_in(SERVICES)
    stale = sorted(path for path in fresh | committed if fresh.get(path) != committed.get(path))
    if check and stale:
        sys.exit(f"run `python protos/generate.py`; these stubs are stale: {', '.join(map(str, stale))}")
    for path in stale:
        if path in fresh:
            (SERVICES / path).parent.mkdir(exist_ok=True)
            (SERVICES / path).write_text(fresh[path])
        else:
            (SERVICES / path).unlink()


if __name__ == "__main__":
    main()
