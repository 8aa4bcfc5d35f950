import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from reconiq.errors import Misconfigured, Unavailable
from reconiq.rpc.people import Person, Role, Unauthenticated
from reconiq.rpc.tokens import Tokens, bearer, read_listing, read_tokens

BARE, ANN, OTHER = "0123456789abcdef", "fedcba9876543210+/==", "another-long-token"
ADMINISTRATOR = Person(Role.ADMINISTRATOR)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "tokens"


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    gap=st.sampled_from([" ", "   ", "\t", ",", ", ", ";", "\xa0"]),
    role=st.sampled_from(Role),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    name=st.sampled_from(["Zoë Müller", "O'Brien", "Rater #2"]),
    quote=st.sampled_from(["", '"']),
    tail=st.sampled_from(["", " ", ",,", "  # until März"]),
)
def test_a_file_means_the_same_however_it_is_saved(file, encoding, end, gap, role, case, name, quote, tail):
    named = gap.join(quote + each + quote for each in (ANN, case(role), name))
    file.write_bytes(end.join([BARE + tail, "", " #Zoë's, too", gap, f" {named}{tail}"]).encode(encoding))
    listing = read_listing(file)
    assert (listing.people, listing.faults) == ({BARE: ADMINISTRATOR, ANN: Person(role, name)}, [])


def test_a_line_that_powershell_appends_and_a_quoted_phrase_are_read(file):
    file.write_bytes(b'"a phrase, with spaces"\r\n' + f"{ANN} viewer\r\n".encode("utf-16-le"))
    assert read_listing(file).people == {"a phrase, with spaces": ADMINISTRATOR, ANN: Person(Role.VIEWER)}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("secret", "fewer than 16"),
        ("secret rater Ann", "fewer than 16"),
        (f"{ANN} ratter Ann", "not one of the roles"),
        (f"{ANN} Ann", "not one of the roles"),
        (f"{ANN},Ann,rater", "not one of the roles"),
        (f"Ann rater {ANN}", "first word"),
        (f"{ANN}:rater:Ann", "holds the name of a role"),
        (f"{ANN}é", "ASCII"),
        (f"{ANN} rater ==", "a name has"),
        (f"{ANN} rater {'n' * 61}", "at most 60"),
        ("Our tokens for the dashboard", "not one of the roles"),
        ("Token, Role, Name", "not one of the roles"),
    ],
)
def test_a_bad_line_admits_nobody_and_locks_out_nobody_else(file, line, cause):
    file.write_text(f"# people\n{line}\n{BARE}\n")
    tokens = Tokens(file)
    assert read_tokens(file) == [BARE]
    assert tokens.holder(BARE) == ADMINISTRATOR
    [fault] = tokens.faults
    assert fault.startswith("line 2 ")
    assert (cause in fault, ANN in fault, "secret" in fault) == (True, False, False)
    for offered in line, ANN:
        with pytest.raises(Unauthenticated):
            tokens.holder(offered)
    file.write_text(line)
    with pytest.raises(Misconfigured, match=f"line 1 .*{cause}"):
        Tokens(file)


@pytest.mark.parametrize("second", [f"{ANN} rater Ann", f"{ANN} ratter Ann"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_token_that_is_listed_twice_never_keeps_the_higher_role(file, second, order):
    file.write_text("\n".join([BARE, BARE, *[ANN, second][::order]]))
    assert read_tokens(file) == [BARE]
    with pytest.raises(Unauthenticated, match="line"):
        Tokens(file).holder(ANN)


def test_a_file_that_is_gone_or_emptied_admits_nobody_until_it_is_back(file):
    file.write_text(BARE)
    tokens = Tokens(file)
    for spoil, cause in (file.unlink, "cannot be read"), (file.touch, "no usable token"):
        spoil()
        with pytest.raises(Unavailable, match=cause):
            tokens.holder(BARE)
    file.write_text(OTHER)
    assert tokens.holder(bearer(f"bearer {OTHER} ")) == ADMINISTRATOR
    for header in (
        "",
        "Bearer ",
        OTHER,
        f"Basic {OTHER}",
        f"Bearer {OTHER[:-1]}",
        f"Bearer {BARE}",
        "Bearer é",
    ):
        with pytest.raises(Unauthenticated):
            tokens.holder(bearer(header))
