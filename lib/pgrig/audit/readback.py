"""Whether a value that went out of Postgres and came in again is the value that it was."""

from pgrig.audit.auditor import Auditor
from pgrig.calls.caller import Caller
from pgrig.calls.members import DataType
from pgrig.calls.samples import results_of
from pgrig.calls.values import Value, quoted

NO_VALUES = "no literal of the project's and no function gave a value"
_MOST_VALUES = 400
# Each row parses the text over memory that the row before it filled with another byte.
_HAS_PADDING = """select bool_or(not record_image_eq(row({value}),
  row({again}))) from generate_series(1, 48) n"""
_OVER_OTHER_BYTES = "concat(left(repeat(chr(33 + n), 800 - 16 * n), 0), {})"


def all_values(auditor: Auditor, caller: Caller, kind: DataType) -> list[Value]:
    """A type's values, shortest first. They include what the audit's calls returned."""
    surveys = (it for it in auditor.surveys if it.callee.returns == kind.oid)
    made = [value for it in surveys for value in results_of(it)][:_MOST_VALUES]
    long = [it for it in auditor.samples.pools.of(kind) if it.is_long]
    values = [*auditor.values(caller, kind, _MOST_VALUES), *made, *long]
    return sorted(values, key=lambda it: (it.is_long, len(it.sql())))


def difference(
    auditor: Auditor, caller: Caller, kind: DataType, one: str, other: str, text: str
) -> str | None:
    """A query that answers false because two expressions differ. The first prints as `text`."""

    def is_false(query: str) -> bool:
        return caller.ask(query).value == "f"

    if not is_false(same_bytes := f"select record_image_eq(row({one}), row({other}))"):
        return None
    members = auditor.members
    for it in members.operators.values():
        if (it.symbol, it.left, it.right) == ("=", kind.oid, kind.oid) and members.may_call(it.function):
            query, with_itself = (f"select {one} {it.sql} {side}" for side in (other, one))
            if is_false(query) and not is_false(with_itself):
                return query
    if is_false(query := f"select format('%s', {one}) = format('%s', {other})"):
        return query
    # The bytes may differ in padding. A type's binary form, if it has one, says which of them count.
    if (send := members.functions.get(kind.send)) and members.may_call(kind.send):
        return query if is_false(query := f"select {send.sql}({one}) = {send.sql}({other})") else None
    again = read_in(auditor, kind, _OVER_OTHER_BYTES.format(quoted(text)))
    return same_bytes if again and is_false(_HAS_PADDING.format(value=other, again=again)) else None


def read_in(auditor: Auditor, kind: DataType, text: str) -> str | None:
    """A call of the input function on an expression. A cast from text may be another function."""
    if not (reader := auditor.members.functions.get(kind.input)):
        return None
    more = f", {quoted(kind.sql)}::regtype, -1" if len(reader.arguments) > 1 else ""
    return f"{reader.sql}({text}::cstring{more})"
