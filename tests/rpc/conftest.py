from contextlib import ExitStack

import grpc
import pytest

from reconiq.rpc.client import Client
from reconiq.rpc.server import GrpcServer
from reconiq.rpc.settings import GrpcSettings
from reconiq.scoring.live import LiveScorer
from reconiq.synthetic.chest import chest_volume


@pytest.fixture(scope="session")
def live():
    return LiveScorer()


@pytest.fixture(scope="session")
def chest():
    return chest_volume(slices=4)


@pytest.fixture(scope="session")
def server(live):
    with GrpcServer(GrpcSettings(port=0), live) as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    with Client(server.address) as connected:
        yield connected


@pytest.fixture(scope="session")
def channel(server):
    """With gRPC's default settings, as any other program would have."""
    with grpc.insecure_channel(server.address) as connected:
        yield connected


@pytest.fixture
def serve(live):
    """Start a server of the test's own."""
    with ExitStack() as stack:
        yield lambda scorer=live, extra=None, **settings: stack.enter_context(
            GrpcServer(GrpcSettings(**{"port": 0, "grace_seconds": 0} | settings), scorer, extra)
        )
