"""The DICOM port, against pynetdicom, DCMTK and peers that break the protocol."""

import io
import logging
import socket
import ssl
import struct
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import pydicom
import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import REGISTRY
from pydicom import uid
from pynetdicom import AllStoragePresentationContexts
from pynetdicom.pdu import A_ASSOCIATE_AC
from pynetdicom.sop_class import StorageCommitmentPushModel, Verification
from pynetdicom.sop_class import StudyRootQueryRetrieveInformationModelFind as Find

from reconiq.errors import InvalidInput, Misconfigured, Unavailable
from reconiq.pacs import association as serving
from reconiq.pacs import listener
from reconiq.pacs.listener import Abort, Listener
from reconiq.pacs.settings import DicomSettings
from tests.pacs.sending import associated, images, send
from tests.programs import program
from tests.servers import eventually

ECHO = [(Verification, uid.ImplicitVRLittleEndian)]


@contextmanager
def listening(sink=None, **settings):
    files = []
    with Listener(
        DicomSettings(port=0, **settings), sink or (lambda d: files.append(b"".join(d.content)))
    ) as server:
        yield server.port, files


def echoes(port, **options):
    with associated(port, ECHO, **options) as association:
        return association.is_established and association.send_c_echo().get("Status") == 0


def item(kind, value):
    return struct.pack(">BxH", kind, len(value)) + value


def pdu(kind, value):
    return struct.pack(">BxI", kind, len(value)) + value


def fragment(control, value, context=1):
    return struct.pack(">IBB", len(value) + 2, context, control) + value


def request(title=b"ZERO-PADDED", *, padding=b"", in_request=b"", in_context=b"", in_user=b""):
    """An A-ASSOCIATE-RQ for CT images, with `padding` after each UID and further items where they are given."""
    syntaxes = item(0x30, uid.CTImageStorage.encode() + padding) + item(0x40, b"1.2.840.10008.1.2" + padding)
    return pdu(
        1,
        struct.pack(">H2x16s16s32x", 1, b"RECONIQ".ljust(16), title)
        + item(0x10, b"1.2.840.10008.3.1.1.1" + padding)
        + item(0x20, b"\1\0\0\0" + syntaxes + in_context)
        + item(0x50, item(0x51, struct.pack(">I", 16384)) + in_user)
        + in_request,
    )


REQUEST = request()
STORE = b"".join(
    struct.pack("<HHI", 0, tag, len(value)) + value
    for tag, value in [(2, b"1.2\0"), (0x100, b"\1\0"), (0x110, b"\7\0"), (0x800, b"\0\0"), (0x1000, b"1.23")]
)


def converse(port, data):
    """All that the server answers to these bytes."""
    with socket.create_connection(("127.0.0.1", port), 60) as peer, suppress(ConnectionError):
        peer.sendall(data)
        peer.shutdown(socket.SHUT_WR)
        return peer.makefile("rb").read()
    return b""


@contextmanager
def aborts():
    """Yields a list, which afterwards holds the reason of each abort that was counted during the block."""

    def counts():
        return [REGISTRY.get_sample_value("reconiq_dicom_aborts_total", {"reason": each}) for each in Abort]

    before, reasons = counts(), []
    yield reasons
    for abort, old, new in zip(Abort, before, counts(), strict=True):
        reasons += [abort.value] * int(new - old)


@pytest.mark.parametrize("max_pdu", [0, 64, 16384])
def test_what_arrives_is_the_file_that_was_sent(max_pdu):
    sent = images(2, pixels=512)
    with listening() as (port, files):
        assert send(port, sent, max_pdu=max_pdu) == [0, 0]
    received = [pydicom.dcmread(io.BytesIO(file)) for file in files]
    assert [(each.SOPInstanceUID, each.PixelData) for each in received] == [
        (s.SOPInstanceUID, s.PixelData) for s in sent
    ]
    assert received[0].file_meta.MediaStorageSOPInstanceUID == sent[0].SOPInstanceUID


def test_dcmtk_can_echo_and_store(tmp_path):
    (sent := images(1)[0]).save_as(tmp_path / "image.dcm", enforce_file_format=True)
    with listening() as (port, files):
        subprocess.run([program("echoscu"), "127.0.0.1", str(port)], check=True)
        for syntax in ("-xi", "-xb", "-xd"):
            subprocess.run(
                [program("storescu"), syntax, "127.0.0.1", str(port), tmp_path / "image.dcm"], check=True
            )
    assert [(pydicom.dcmread(io.BytesIO(file)).pixel_array == sent.pixel_array).all() for file in files] == [
        True
    ] * 3


def test_every_storage_class_is_accepted_and_no_other_service():
    classes = [context.abstract_syntax for context in AllStoragePresentationContexts] + [
        "1.3.12.2.1107.5.9.1"
    ]
    with listening() as (port, _):
        for start in range(0, len(classes), 100):
            offered = [*classes[start : start + 100], Find, StorageCommitmentPushModel]
            with associated(port, [(each, uid.ExplicitVRLittleEndian) for each in offered]) as association:
                assert [context.abstract_syntax for context in association.accepted_contexts] == offered[:-2]


def test_lossless_is_preferred_and_lossy_is_still_taken():
    offers = [
        ([uid.JPEGBaseline8Bit, uid.JPEG2000, uid.ImplicitVRLittleEndian], uid.ImplicitVRLittleEndian),
        ([uid.JPEGLSNearLossless, uid.JPEGLSLossless, uid.ExplicitVRLittleEndian], uid.JPEGLSLossless),
        ([uid.ExplicitVRBigEndian, uid.ExplicitVRLittleEndian], uid.ExplicitVRLittleEndian),
        ([uid.MPEG2MPML, uid.JPEG2000], uid.JPEG2000),
        ([uid.MPEG2MPML], uid.MPEG2MPML),
    ]
    with (
        listening() as (port, _),
        associated(port, [(uid.CTImageStorage, o) for o, _ in offers]) as association,
    ):
        assert [context.transfer_syntax[0] for context in association.accepted_contexts] == [
            c for _, c in offers
        ]


@pytest.mark.parametrize(
    ("allow", "title", "admitted"),
    [
        (["PACS"], "PACS", True),
        (["PACS"], "OTHER", False),
        (["127.0.0.0/8"], "ANY", True),
        (["192.0.2.0/24"], "PACS", False),
        (["PACS @ 127.0.0.1"], "PACS", True),
        (["PACS@192.0.2.1", "OTHER@127.0.0.1"], "PACS", False),
    ],
)
def test_the_allow_list(allow, title, admitted):
    with listening(allow=allow) as (port, _):
        assert echoes(port, title=title) == admitted


def test_the_called_title_is_checked_if_asked():
    with listening(require_called_title=True) as (port, _):
        assert echoes(port) and not echoes(port, called="ELSEWHERE")


def test_it_will_not_listen_beyond_loopback_for_anyone():
    with pytest.raises(Misconfigured, match=r"dicom\.allow"):
        DicomSettings(host="0.0.0.0").check()
    DicomSettings(host="0.0.0.0", allow=["PACS"]).check()
    DicomSettings(host="0.0.0.0", tls_certificate="a.pem", tls_key="a.pem", client_ca="ca.pem").check()


def test_a_client_authority_without_tls_is_refused_and_not_ignored():
    with pytest.raises(Misconfigured, match="tls_certificate"):
        Listener(DicomSettings(port=0, client_ca="ca.pem"), print)


def test_tls_with_client_certificates(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        pem := tmp_path / "server.pem"
    )

    def client(issuer):
        context = ssl.create_default_context(cafile=tmp_path / "ca.pem")
        if issuer:
            issuer.issue_cert("pacs.example").configure_cert(context)
        return {"tls_args": (context, "127.0.0.1")}

    tls = {"tls_certificate": pem, "tls_key": pem, "client_ca": tmp_path / "ca.pem"}
    with aborts() as reasons, listening(**tls) as (port, files):
        assert converse(port, b"") == b""  # a load balancer's probe
        assert send(port, images(1), **client(authority)) == [0]
        for options in (client(None), client(trustme.CA()), {}):
            assert send(port, images(1), **options) == [None]
    assert len(files) == 1 and reasons == ["tls_failed"] * 3


def test_each_refusal_has_its_status_and_the_association_goes_on():
    errors = [Unavailable("the spool is full"), InvalidInput("nonsense"), KeyError("Doe^Jane"), None]

    def sink(delivery):
        if error := errors.pop(0):
            raise error

    with (
        listening(sink) as (port, _),
        associated(port, [(uid.CTImageStorage, uid.ExplicitVRLittleEndian)]) as peer,
    ):
        answers = [peer.send_c_store(image) for image in images(4)]
    assert [answer.Status for answer in answers] == [0xA700, 0xC000, 0x0110, 0]
    assert answers[0].ErrorComment == "the spool is full" and "Doe" not in answers[2].ErrorComment


def test_an_object_past_the_limit_is_refused():
    large, small = images(2)
    large.PixelData = bytes(2 << 20)
    with listening(max_object_mib=1) as (port, files):
        assert send(port, [large, small]) == [0xC001, 0]
    assert len(files) == 1


def test_associations_past_the_limit_are_told_to_come_back():
    with listening(max_associations=1) as (port, _):
        with associated(port, ECHO):
            assert converse(port, REQUEST) == pdu(3, bytes([0, 2, 3, 2]))
        eventually(lambda: echoes(port))


def test_stalled_peers_block_nobody(monkeypatch):
    monkeypatch.setattr(listener, "MAX_NEWCOMERS", 4)
    half_an_image = REQUEST + pdu(4, fragment(3, STORE)) + pdu(4, fragment(2, bytes(1000)))[:500]
    with listening() as (port, files), ExitStack() as peers:
        oldest = peers.enter_context(socket.create_connection(("127.0.0.1", port), 20))
        for data in [b"", REQUEST[:30], half_an_image] * 6:
            peers.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(data)
        assert send(port, images(2)) == [0, 0]
        assert (
            oldest.recv(1) == b""
        )  # It was hung up on to make room. Had it timed out, it would get an abort.
    assert len(files) == 2


def test_a_silent_peer_is_aborted():
    with listening(idle_seconds=0.05) as (port, _), socket.create_connection(("127.0.0.1", port), 60) as peer:
        peer.sendall(REQUEST)
        assert peer.makefile("rb").read().endswith(pdu(7, bytes([0, 0, 2, 0])))


@given(
    st.lists(st.binary(max_size=40), min_size=1, max_size=6), st.integers(1, len(STORE) - 1), st.booleans()
)
def test_fragments_may_be_cut_and_packed_anyhow(pieces, cut, one_pdu):
    fragments = [fragment(1, STORE[:cut]), fragment(3, STORE[cut:])]
    fragments += [*(fragment(0, piece) for piece in pieces[:-1]), fragment(2, pieces[-1])]
    data = pdu(4, b"".join(fragments)) if one_pdu else b"".join(pdu(4, each) for each in fragments)
    with listening() as (port, files):
        assert converse(port, REQUEST + data + pdu(5, bytes(4))).endswith(pdu(6, bytes(4)))
    (meta_length,) = struct.unpack_from("<I", files[0], 140)
    assert files[0][144 + meta_length :] == b"".join(pieces)


@given(st.data())
def test_a_mangled_conversation_is_never_an_internal_error(data):
    whole = bytearray(REQUEST + pdu(4, fragment(3, STORE)) + pdu(4, fragment(2, bytes(50))))
    for position in data.draw(st.lists(st.integers(0, len(whole) - 1), max_size=4)):
        whole[position] ^= data.draw(st.sampled_from([1, 2, 0x80, 0xFF]))
    failures = []
    with pytest.MonkeyPatch.context() as patch, listening() as (port, files):
        for log in (listener.log, serving.log):
            patch.setattr(log, "exception", lambda event, **_: failures.append(event), raising=False)
        converse(port, bytes(whole[: -data.draw(st.integers(1, len(whole)))]))
        assert converse(port, REQUEST)[:1] == b"\2"
    assert not failures and not files


IMAGE, RELEASE = pdu(4, fragment(3, STORE) + fragment(2, bytes(50))), pdu(5, bytes(4))


def assert_stores(encoded, sender):
    received = []
    with listening(lambda each: received.append((each.sender, b"".join(each.content)))) as (port, _):
        answer = converse(port, encoded + IMAGE + RELEASE)
    ((title, file),) = received
    assert title == sender and answer.endswith(pdu(6, bytes(4)))
    assert pydicom.dcmread(io.BytesIO(file[:-50])).file_meta.TransferSyntaxUID == uid.ImplicitVRLittleEndian
    assert answer[10:42] == encoded[10:42]  # PS3.8 table 9-17 has the titles sent back as they came.
    acceptance = A_ASSOCIATE_AC()
    acceptance.decode(answer[:10] + b"A" * 32 + answer[42 : 6 + int.from_bytes(answer[2:6])])
    assert [(each.context_id, each.result) for each in acceptance.presentation_context] == [(1, 0)]


UNKNOWN_ITEM = st.builds(item, st.integers(0x5A, 0xFF), st.binary(max_size=20))


@given(st.dictionaries(st.sampled_from(["in_request", "in_context", "in_user"]), UNKNOWN_ITEM, min_size=1))
def test_items_of_unknown_types_are_skipped(items):
    assert_stores(request(**items), "ZERO-PADDED")


@pytest.mark.parametrize(
    ("quirk", "sender"),
    [
        ({"padding": b"\0"}, "PACS"),
        ({"padding": b" "}, "PACS"),
        ({"padding": bytes(60)}, "PACS"),
        ({"in_user": item(0x55, b"A VERSION NAME OF OVER 16 CHARACTERS")}, "PACS"),
        ({"in_user": item(0x55, b"VERSION\0\0\0")}, "PACS"),
        ({"in_user": item(0x55, b"")}, "PACS"),
        ({"in_user": item(0x52, b"1." * 40 + b"1")}, "PACS"),
        ({"in_context": item(0x40, b"1." * 40 + b"1")}, "PACS"),
        ({"in_request": bytes(3)}, "PACS"),
        ({"title": b"  PACS\0\xcd\xcd\\"}, "PACS"),
        ({"title": b"R\xd6NTGEN"}, "R\xd6NTGEN"),
        ({"title": b" " * 16}, ""),
    ],
)
def test_padded_blank_and_overlong_names_are_accepted(quirk, sender):
    assert_stores(request(**{"title": b"PACS"} | quirk), sender)


@pytest.mark.parametrize("title", [b"", b"OTHER\0PACS", b"PACS\xa0"])
def test_an_odd_title_does_not_pass_for_an_allowed_one(title):
    with listening(allow=["PACS"]) as (port, _):
        assert converse(port, request(title)) == pdu(3, bytes([0, 1, 1, 3]))


@pytest.mark.parametrize(
    ("data", "reason", "cause"),
    [
        (b"", None, None),
        (REQUEST + IMAGE + RELEASE, None, None),
        (REQUEST[:30], "bad_request", "closed the connection"),
        (request(in_request=item(0x60, bytes(9))[:-1]), "bad_request", "malformed"),
        (b"\x16\3\1\2\0\1", "bad_request", "speaks TLS"),
        (REQUEST + REQUEST, "protocol_error", "unexpected PDU"),
        (REQUEST + pdu(4, fragment(3, STORE, context=3)), "protocol_error", "not accepted"),
        (REQUEST + IMAGE + IMAGE[:-9], "cut_off", "closed the connection"),
        (REQUEST + pdu(7, bytes(4)), "unused", "aborted"),
        (REQUEST + IMAGE + pdu(7, bytes(4)), "unreleased", "aborted"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_abort_is_logged_and_counted_but_a_probe_is_not(data, reason, cause, caplog):
    with caplog.at_level(logging.INFO), aborts() as reasons, listening() as (port, _):
        converse(port, data)
    lines = [record.fields for record in caplog.records]
    assert reasons == [line["reason"] for line in lines] == ([reason] if reason else [])
    assert all(cause in line["cause"] and line["peer"] == "127.0.0.1" for line in lines)
