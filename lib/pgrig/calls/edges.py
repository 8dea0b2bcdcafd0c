"""Values of Postgres's own types: everyday ones, and those at the edges. None is a real path or address."""

from typing import NamedTuple


class Texts(NamedTuple):
    everyday: list[str]
    edges: list[str] = []
    long: list[str] = []  # expressions


def _integers(bits: int) -> Texts:
    near = [0, -1, 4, 8, 31, 32, 64, 100, 255, 256, -100, 1000, 32767, -32768, 65536, 1000000, -1000000]
    far = [2**30, -(2**30), 2**31 - 1, -(2**31), 2**31, 2**32, 2**62, 2**63 - 1, -(2**63)]
    fitting = [it for it in near + far if -(2 ** (bits - 1)) <= it < 2 ** (bits - 1)]
    return Texts(["1", "2", "3", "10"], [str(it) for it in fitting])


def _texts(everyday: str, edges: str = "", *long: str) -> Texts:
    return Texts(everyday.split("|"), edges.split("|") if edges else [], list(long))


_FRACTIONS = "1|2|0.5|10|1.2345678901234567"
_ODD_NUMBERS = "0|-0|-1|-0.5|NaN|Infinity|-Infinity|1e10|-1e10"
_LONG_TEXTS = ("repeat('a', 300)", "repeat('a', 3000)", "repeat('é', 3000)", "repeat('1', 100000)")
_TEXT = _texts(
    "a|abc|1|b|Ab|ab|hello world|2021-03-04 05:06:07|01-02-2021|day|[]|abcdefghijklmnopqrstuvwxyz",
    "| |a |A|0|-1|1.5|é|日本語|😀|%s%s%s%n|'|\"|\\|a,b|a.b|a\nb|{}|[1]|(|<a>|$1|select 1|true",
    *_LONG_TEXTS,
    "repeat('a ', 3000)",
    "repeat('(', 100000)",
)
_JSON = _texts(
    '{"a": 1}|[1, 2]|"a"|1',
    '{}|[]|null|true|""|1e1000|[null]|{"a": null}|{"a": {"b": [1, {"c": "é"}]}}|[[]]|{"": ""}',
    "concat(repeat('[', 3000), repeat(']', 3000))",
    "concat('\"', repeat('a', 100000), '\"')",
)
_ENDS_OF_TIME = "infinity|-infinity|4713-01-01 BC|0001-01-01|1970-01-01|2000-02-29|294276-12-31"
_NOT_THERE = "0|4294967295"

BUILTIN = {
    "bool": _texts("true|false"),
    "int2": _integers(16),
    "int4": _integers(32),
    "int8": _integers(64),
    "float4": _texts(_FRACTIONS, f"{_ODD_NUMBERS}|3.4e38|-3.4e38|1e-38"),
    "float8": _texts(_FRACTIONS, f"{_ODD_NUMBERS}|1.7e308|-1.7e308|1e-308"),
    "numeric": _texts(_FRACTIONS, f"{_ODD_NUMBERS}|1.0|1e1000|1e-1000|9223372036854775808"),
    "money": _texts("1|2.5", "0|-1|92233720368547758.07"),
    **dict.fromkeys(["text", "varchar", "bpchar", "name", "cstring"], _TEXT),
    "char": Texts(["a", "b"], ["", "\\377"]),
    "bytea": Texts(
        ["abc", "a", "\\x0102030405060708"],
        ["", "\\x00", "\\xff", "\\x00000000", "\\xffffffff", "\\xffffff7f", "\\x" + "ff" * 16, "\\xc3"],
        ["repeat('\\377', 3000)", "repeat('\\000', 3000)", "repeat('a', 100000)"],
    ),
    **dict.fromkeys(["bit", "varbit"], Texts(["101", "1", "10101010"], ["", "0"], ["repeat('1', 100000)"])),
    **dict.fromkeys(["json", "jsonb"], _JSON),
    "date": _texts("2021-03-04|2020-12-31|2021-07-14", f"{_ENDS_OF_TIME}|5874897-12-31"),
    "timestamp": _texts("2021-03-04 05:06:07|2020-12-31 23:30:00|2021-03-14 02:30:00", _ENDS_OF_TIME),
    "timestamptz": _texts("2021-03-04 05:06:07+00|2020-12-31 23:30+00|2021-03-13 12:00+00", _ENDS_OF_TIME),
    "time": _texts("05:06:07|23:30", "00:00|24:00"),
    "timetz": _texts("05:06:07+00|23:30-08", "00:00+15:59|24:00-15:59"),
    "interval": _texts(
        "1 day|1 year 2 mons 3 days 04:05:06|1 ms", "0|-1 day|178000000 years|-2147483648 days"
    ),
    "uuid": _texts(
        "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11|0180f1a2-3b4c-7d5e-8f60-718293a4b5c6", f"{'0' * 32}|{'f' * 32}"
    ),
    # The ranges that are set aside for documentation.
    **dict.fromkeys(
        ["inet", "cidr"], _texts("192.0.2.1|192.0.2.0/24|2001:db8::1", "2001:db8::/32|192.0.2.255")
    ),
    "point": _texts("(1,2)|(3,4)", "(0,0)|(NaN,NaN)|(-1e308,Infinity)"),
    "oid": _texts("1259|25|1", _NOT_THERE),
    "regclass": _texts("pg_am|pg_roles", f"pg_am_oid_index|{_NOT_THERE}"),
    "regtype": _texts("int4|text", f"int4[]|void|{_NOT_THERE}"),
    **dict.fromkeys(["regproc", "regprocedure"], _texts("1299|870", _NOT_THERE)),
    "regnamespace": _texts("pg_catalog", _NOT_THERE),
    "regrole": _texts("pg_monitor", _NOT_THERE),
    "regconfig": _texts("english|simple", _NOT_THERE),
    "record": Texts([], [], ["row(1, 'a'::text)", "row()", "row(null::int, array[1], row(2))"]),
}

# For any other type, these are tried after the project's own literals.
GUESSES = [
    *("1", "2", "a", "A", "0", "-1", "abc", "ABC", "b", "1.0", "-0", "1.2345678901234567", "10", ""),
    *("2147483647", "-2147483648", "9223372036854775807", "-9223372036854775808", "4294967296", "16777217"),
    *("32767", "-32768", "127", "-128", "NaN", "Infinity", "1e-30", "a b", " a", "a ", "é", "a'b", 'a"b'),
    *("a\\b", "a,b", "(1,2)", "(2,1)", "(0.1234567890123,-1e10)", "[1,2]", "[2,1]", "{1,2}", "{2,1}", "{}"),
    *("((0,0),(1,1))", "<(0,0),1>", "{1,2,3}", "1,2", "1/2", "2/4", "1:2", "1-2", "1.2.3", "1.10.0", "a.b"),
    *("a=>1", "a=1", '{"a": 1}', "<a/>", "$.a", "2021-03-04", "2021-03-04 05:06:07.123456+00", "1 day"),
    *("05:06:07", "true", "#102030", "\\x0102", "08:00:2b:01:02:03", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    *("192.0.2.1", "192.0.2.0/24", "2001:db8::1", "2001:db8::/32", "[1,2,3]", "a@example.invalid"),
]
LONG_GUESSES = [*_LONG_TEXTS, *(f"repeat('{it}', 1000000)" for it in "([{!")]
