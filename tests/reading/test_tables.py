import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconiq.errors import InvalidInput
from reconiq.reading.tables import read_table

CLEAN = "rater,mean score\nMüller,3.5\nO'Neill,4\n"


def table(folder, content):
    path = folder / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, ["rater", "mean_score"])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("ü", "u\u0308"),
        "sep=;\r\nRater;Mean Score\r\nMüller;3,5\r\nO'Neill;4\r\n;\r\n",
        'Reader study, March\n\n,RATER , Mean-Score,\n, "Müller", "3,5",\n,,,\n,O\'Neill,4.0,\n',
        "rater,mean score\nMüller,3.5\nrater,mean score\nO'Neill,4",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    rows = table(tmp_path, content)
    assert [(row["rater"], row.number("mean_score")) for row in rows] == [("Müller", 3.5), ("O'Neill", 4)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "lacks these columns: rater, mean_score"),
        ("rater;score\na;1\n", "lacks these columns: mean_score"),
        ("rater,mean score,Rater\n", "two columns named rater"),
        ("rater,mean score\n\na,3,5\n", "line 3: 3 cells under 2 columns"),
        ('rater,mean score\n"a,1\nb,2\n', "never closed"),
        ("rater,mean score\na,nan\n", "line 2: mean_score must be a number"),
        (b"PK\x03\x04" + bytes(range(256)) * 8, "not text in a known encoding"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(InvalidInput, match=cause):
        [row.number("mean_score") for row in table(tmp_path, content)]


@given(st.lists(st.text('ab é,;"\t|', min_size=1).filter(str.strip), max_size=5), st.sampled_from(",;\t"))
def test_whatever_the_csv_module_writes_comes_back(tmp_path_factory, names, separator):
    stream = io.StringIO()
    csv.writer(stream, delimiter=separator).writerows(
        [("rater", "mean score"), *((name, 1) for name in names)]
    )
    rows = table(tmp_path_factory.mktemp("table"), stream.getvalue())
    assert [row["rater"] for row in rows] == [name.strip() for name in names]
