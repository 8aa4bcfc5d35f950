import grpc
import pytest
import trustme
from grpc import StatusCode
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from reconiq.errors import Misconfigured, Unavailable
from reconiq.rpc.access import Credentials
from reconiq.rpc.client import Client
from reconiq.rpc.server import GrpcServer
from reconiq.rpc.settings import GrpcSettings
from reconiq.v1.services_pb2 import ListModelsRequest
from reconiq.v1.services_pb2_grpc import ScoringServiceStub
from tests.rpc.stand_ins import flat, refusal

OLD, NEW = "0123456789abcdef", "fedcba9876543210fedcba"


def healthy(address):
    with grpc.insecure_channel(address) as channel:
        return HealthStub(channel).Check(HealthCheckRequest()).status == HealthCheckResponse.SERVING


def authority(folder):
    """The settings of a server and of a client, whose certificates one new authority signed."""
    folder.mkdir()
    ca = trustme.CA()
    ca.cert_pem.write_to_path(folder / "ca")
    for name in "127.0.0.1", "worker":
        issued = ca.issue_cert(name)
        issued.cert_chain_pems[0].write_to_path(folder / f"{name}.crt")
        issued.private_key_pem.write_to_path(folder / f"{name}.key")
    return (
        {
            "tls_certificate": folder / "127.0.0.1.crt",
            "tls_key": folder / "127.0.0.1.key",
            "client_ca": folder / "ca",
        },
        {
            "certificate_file": folder / "worker.crt",
            "key_file": folder / "worker.key",
            "ca_file": folder / "ca",
        },
    )


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.7", "localhost.example"])
def test_any_address_but_loopback_needs_credentials(host):
    # Making the server binds nothing.
    with pytest.raises(Misconfigured, match="open to anyone"):
        GrpcServer(GrpcSettings(host=host, tls_certificate="a", tls_key="b"), None)
    Credentials(tokens_file="tokens").check(host, "gRPC")


@pytest.mark.parametrize("given", [{"tls_key": "a"}, {"tls_certificate": "a"}, {"client_ca": "a"}])
def test_half_of_tls_is_refused(given):
    with pytest.raises(Misconfigured, match="tls_certificate and tls_key"):
        Credentials(**given).check("127.0.0.1", "gRPC")


def test_only_health_is_open_without_a_token_and_tokens_rotate(serve, tmp_path):
    (tmp_path / "server").write_text(f"{OLD}\n")
    (tmp_path / "client").write_text(OLD)
    server = serve(tokens_file=tmp_path / "server")
    assert healthy(server.address)
    with grpc.insecure_channel(server.address) as channel:
        for call in (
            lambda: ScoringServiceStub(channel).ListModels(ListModelsRequest()),
            lambda: channel.unary_unary("/inference.GRPCInferenceService/ServerMetadata")(b""),
            ProtoReflectionDescriptorDatabase(channel).get_services,
        ):
            assert refusal(call)[0] is StatusCode.UNAUTHENTICATED
    with Client(server.address, token_file=tmp_path / "client") as client:
        assert client.versions()
        (tmp_path / "server").write_text(NEW)
        with pytest.raises(Misconfigured, match="token"):
            client.score(flat(0))
        (tmp_path / "client").write_text(NEW)
        assert client.versions()


@pytest.mark.parametrize("content", [b"", b"secret", f"{OLD} ratter Ann".encode()])
def test_a_useless_token_file_is_a_failed_start(serve, tmp_path, content):
    (tmp_path / "tokens").write_bytes(content)
    with pytest.raises(Misconfigured, match="token"):
        serve(tokens_file=tmp_path / "tokens")


def test_client_certificates_are_checked_and_the_probe_port_serves_only_health(serve, tmp_path):
    (settings, ours), (_, strangers) = authority(tmp_path / "ours"), authority(tmp_path / "other")
    server = serve(**settings, probe_port=0)
    with Client(server.address, **ours) as client:
        assert client.versions()
    trusting = {"ca_file": ours["ca_file"]}
    for identity in {}, trusting, strangers | trusting, ours | {"ca_file": strangers["ca_file"]}:
        with Client(server.address, retry_s=0, **identity) as client, pytest.raises(Unavailable):
            client.versions()
    probe = f"127.0.0.1:{server.probe_port}"
    assert healthy(probe)
    with Client(probe) as client, pytest.raises(Misconfigured, match="UNIMPLEMENTED"):
        client.versions()


def test_a_key_that_is_not_the_certificates_is_a_failed_start(serve, tmp_path):
    settings, client = authority(tmp_path / "ours")
    with pytest.raises(Misconfigured, match="TLS files"):
        serve(**settings | {"tls_key": client["key_file"]})
