"""Assertions about what a role may do, as Postgres's own privilege functions answer them."""

from collections.abc import Iterator

from pgrig.contracts.assertions import Privilege
from pgrig.contracts.finding import Finding, Missing, compare
from pgrig.contracts.lookup import Lookup
from pgrig.contracts.names import find
from pgrig.files import packaged

Question = tuple[str, str, int, str | None, str]  # as privileges.sql takes it


def check_privileges(lookup: Lookup, wanted: list[Privilege]) -> list[Finding]:
    findings = []
    asked: list[tuple[Privilege, Finding, Question]] = []
    for want in wanted:
        target = f"{want.role}:{want.object}{f'.{want.column}' if want.column else ''}:{want.privilege}"
        findings.append(finding := Finding("privilege", target, []))
        try:
            asked += [(want, finding, question) for question in _questions(lookup, want)]
        except Missing as missing:
            finding.problems.append(str(missing))
    columns = zip(*(question for _, _, question in asked), strict=True)
    answers = lookup.session.rows(packaged(__file__, "privileges.sql"), *map(list, columns)) if asked else []
    for (want, finding, _), (held, on_columns) in zip(asked, answers, strict=True):
        if held != want.allowed and not finding.problems:
            finding.problems.extend(compare("allowed", held, want.allowed))
        elif not held and on_columns:
            finding.problems.append(f"it is allowed on columns: {', '.join(on_columns)}")
            finding.problems.append("if that is meant, name a `column` that is closed")
    return findings


def _questions(lookup: Lookup, want: Privilege) -> Iterator[Question]:
    role, kind, column = lookup.role(want.role), want.on, None
    if kind == "function":
        objects = lookup.functions(want.object)
    else:
        objects = [lookup.schema(want.object) if kind == "schema" else lookup.relation(want.object)]
    if kind == "sequence" and objects[0]["kind"] != "S":
        raise Missing(f"there is no sequence {want.object}")
    if want.column:
        if not (found := find(want.column, objects[0]["columns"])):
            raise Missing(f"there is no column {want.column}")
        column = found["name"]
    for it in objects:
        yield kind, role, it["oid"], column, want.privilege
