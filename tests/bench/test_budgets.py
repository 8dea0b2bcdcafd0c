import pytest

from pgrig.bench.budgets import read_budgets
from pgrig.bench.record import Budget
from pgrig.errors import SourceError

HEADER = "scale\tworkload\tp95_ms\tbuffers\n"
CLEAN = HEADER + "small\tlookup\t1.5\t20\nlarge\tlookup\t3\t\n"


def read(tmp_path, content):
    (path := tmp_path / "budgets.tsv").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    return read_budgets(path, scales=["small", "large"], workloads=["lookup"], designs=["a", "b"])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.upper(),
        CLEAN.replace("\n", "\t\t\n\t\t\n"),
        CLEAN.replace("\t", ";").replace("1.5", "1,5"),
        CLEAN.replace("\t", ","),
        CLEAN.replace("lookup", '"lookup"').replace("1.5", " 1.50E+00 "),
        CLEAN.replace("p95_ms", "P95 (ms)").replace("\t3\t", "\t3"),
        "Budgets\t\t\n\n# scale, workload, and, so, on\n" + CLEAN,
        "note\tbuffers\tp95_ms\tworkload\tscale\nné\t20\t1.5\tlookup\tsmall\n\t\t3\tlookup\tlarge",
    ],
)
def test_a_spreadsheets_file_reads_the_same(tmp_path, content):
    assert read(tmp_path, content).rows == {
        ("small", "lookup", ""): Budget(1.5, 20),
        ("large", "lookup", ""): Budget(3),
    }


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (HEADER + "small\tlokup\t1", ":2: unknown workload 'lokup'"),
        (HEADER + "tiny\tlookup\t1", ":2: unknown scale 'tiny'"),
        (HEADER + "small\tlookup\tnan", "not a plain number"),
        (HEADER + "small\tlookup\t-1", "not a plain number"),
        (HEADER + "small\tlookup\t1,500", "ambiguous"),
        (HEADER + "small\tlookup\t1\t1.500", "ambiguous"),
        (HEADER + "small\tlookup\t1\t2\t3", "'3' is under no column"),
        (HEADER + 'small\tlookup\t"1\nlarge\tlookup\t2', "cannot be read"),
        (CLEAN + "small\tlookup\t9", ":4: a second budget"),
        (CLEAN.replace("buffers", "bufers"), ":1: the header"),
        (CLEAN.removeprefix(HEADER), ":1: the header"),
        (CLEAN.encode("utf-16"), ":1: this is not UTF-8"),
        ((CLEAN + "# né").encode("cp1252"), ":4: this is not UTF-8"),
        (CLEAN.replace("\t", " "), ":1: no header"),
    ],
)
def test_a_mistake_is_located(tmp_path, content, says):
    with pytest.raises(SourceError, match=says):
        read(tmp_path, content)


def test_a_designs_own_budget_wins(tmp_path):
    budgets = read(tmp_path, "scale\tworkload\tp95_ms\tdesign\nsmall\tlookup\t1\t\nsmall\tlookup\t2\tb\n")
    assert [budgets.find("small", "lookup", design) for design in "ab"] == [Budget(1), Budget(2)]
    assert budgets.find("large", "lookup", "a") is None
