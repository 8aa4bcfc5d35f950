"""Two other toolkits' opinion of a file."""

import re
import subprocess

from tests.programs import program


def errors(path):
    done = subprocess.run([program("dciodvfy"), path], capture_output=True, text=True, errors="replace")
    found = [line for line in done.stderr.splitlines() if "Error" in line]
    assert found or done.returncode == 0, done.stderr
    return found


def dumped(path, *options):
    done = subprocess.run([program("dsrdump"), "+Pl", "+Pu", *options, path], capture_output=True)
    # It reads every character set, but says so when it cannot check the values in one.
    complaints = [line for line in done.stderr.splitlines() if not re.match(b"W: .*Character ?Set", line)]
    assert (done.returncode, complaints) == (0, [])
    return done.stdout.decode(errors="replace")
