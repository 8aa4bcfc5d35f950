"""A node that starts quickly, by forking from a process that has imported its code and done nothing else.

Each life still opens the database, the spool and the models afresh, so it recovers as after any other start.
"""

import multiprocessing
import os
import sys

from reconiq.cores import ONE_THREAD_EACH
from tests.node.nodes import Node

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "benchmarks.forked",
        "reconiq.cli.main",
        "reconiq.cli.serve",
        "reconiq.fleet.drift.monitor",
        "reconiq.node.fleet_roles",
        "reconiq.node.process",
        "reconiq.perception.view",
        "reconiq.runtime.session",
        "tests.pacs.sending",
    ]
)


class ForkedNode(Node):
    def launch(self):
        os.environ.update(ONE_THREAD_EACH)  # The libraries read these as the fork server imports them.
        self.log.touch()
        self.process = _Life(target=_serve, args=(self.command, dict(self.environment), self.log))
        self.process.start()
        return self


class _Life(_CONTEXT.Process):
    """Has the methods of `subprocess.Popen` that `Node` calls."""

    def poll(self):
        return self.exitcode

    def send_signal(self, number):
        if self.is_alive():
            os.kill(self.pid, number)

    def wait(self, timeout=None):
        self.join(timeout)
        return self.exitcode


def _serve(command, environment, log):
    from reconiq.cli.main import main

    with log.open("a") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    os.environ.update(environment)
    sys.argv = command
    main()
