"""A private copy of the package, which a test extends as a contributor would and runs in subprocesses."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import reconiq

CHECKOUT = Path(__file__).parents[1]


class ExtendedPackage:
    """`folder` is laid out like a checkout. `also` names other folders of the checkout to copy, such as "helm".

    Modules are named as they are imported, such as "reconiq.catalogue".
    """

    def __init__(self, folder, also=()):
        self.folder, self.package = folder, folder / "services" / "reconiq"
        shutil.copytree(Path(reconiq.__file__).parent, self.package)
        for name in also:
            shutil.copytree(CHECKOUT / name, folder / name)

    @property
    def environment(self):
        """The variables under which a subprocess imports the copy. It can import `tests` as well."""
        paths = [self.package.parent, CHECKOUT, os.environ.get("PYTHONPATH")]
        return os.environ | {"PYTHONPATH": os.pathsep.join(str(path) for path in paths if path)}

    def add(self, module, text):
        with self._file(module).open("x", encoding="utf-8") as stream:
            stream.write(textwrap.dedent(text))

    def append(self, module, text, *, before=None):
        """Add text at the end of a module, or ahead of the one line that starts with `before`.

        A table that a module derives from a list sees only the entries that are added before it.
        """
        source = self._file(module).read_text(encoding="utf-8")
        head, tail = source.split(f"\n{before}") if before else (source, None)
        rest = f"{before}{tail}" if before else ""
        self._file(module).write_text(f"{head}\n{textwrap.dedent(text)}\n{rest}", encoding="utf-8")

    def python(self, *arguments):
        """Run Python on the copy, and return what it prints. It must succeed."""
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, env=self.environment, cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def reconiq(self, *arguments):
        return self.python("-m", "reconiq", *arguments)

    def _file(self, module):
        path = self.package.parent.joinpath(*module.split("."))
        return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
