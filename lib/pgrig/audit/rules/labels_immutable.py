"""An IMMUTABLE function's result depends on its arguments alone."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from pgrig.audit.auditor import Auditor
from pgrig.audit.defects import Defect, Outcome, Trial, each_of
from pgrig.audit.replaying import Replayed
from pgrig.calls.caller import CANCELLED, Answer, Caller, Died
from pgrig.calls.literals import strings_in
from pgrig.calls.survey import Answered, CallLog
from pgrig.calls.values import MOST_ROWS, RoutineCall, printed, quoted

Settings = dict[str, str]

_CURE = "declare it {}; an index or a cached plan keeps an IMMUTABLE function's result"
# One zone or the other has a different date from UTC's at any time.
_OTHER_SETTINGS: list[Settings] = [
    {
        "timezone": "Pacific/Kiritimati",
        "datestyle": "SQL, DMY",
        "intervalstyle": "iso_8601",
        "default_text_search_config": "pg_catalog.simple",
        "xmlbinary": "hex",
        "extra_float_digits": "-5",
        "bytea_output": "escape",
    },
    {"timezone": "Pacific/Pago_Pago", "datestyle": "Postgres, MDY", "intervalstyle": "sql_standard"},
    {"timezone": "America/St_Johns", "datestyle": "German, YMD"},
]
_OTHER_PATH = {"search_path": "pg_catalog"}
_FOR_OUTPUT = ("extra_float_digits", "bytea_output")  # Postgres's own IMMUTABLE output functions read them
_OWN_SETTINGS = """select json_object_agg(lower(name), case vartype
  when 'bool' then (not setting::bool)::text when 'string' then 'a'
  when 'enum' then (array_remove(enumvals, setting))[1]
  else case when setting::float8 + 1 <= max_val::float8 then (setting::numeric + 1)::text else min_val end
  end)
from pg_settings where context = 'user' and name not like 'plpgsql.%' and name <> 'search_path'
  and (name like '%.%' or lower(name) = any({}))"""
_SETTING_NAME = re.compile(r"[a-z_]\w*(\.[a-z_]\w*)*", re.ASCII | re.IGNORECASE)
_SECONDS = 1.0


def trials(auditor: Auditor) -> list[Trial]:
    surveys = [it for it in auditor.surveys if it.callee.volatility == "i" and _calls(it)]
    check = partial(_check, auditor, _own_settings(auditor, surveys))
    return each_of(surveys, "no IMMUTABLE function could be called", check)


def _calls(survey: CallLog) -> list[Answered]:
    return [it for it in survey.answered if it.call.is_plain and not it.call.is_long]


def _own_settings(auditor: Auditor, surveys: list[CallLog]) -> Settings:
    """Another value for each setting that a library defines, or that a body seems to read."""
    bodies = (it.body for it in auditor.members.callees if "current_setting" in it.body.lower())
    names = [it.lower() for body in bodies for it in strings_in(body) if _SETTING_NAME.fullmatch(it)]
    found = {it: "7" for it in names if "." in it}
    with auditor.callers.take() as caller, suppress(Died):
        for survey in {
            it.callee.binding.split()[0]: it for it in surveys if it.callee.language == "c"
        }.values():
            caller.ask(f"select fmgr_c_validator({survey.callee.oid})")  # which loads its library
            caller.ask(f"select {printed(_calls(survey)[0].call.sql())}", _SECONDS)
        listed = f"array[{', '.join(map(quoted, names))}]::text[]"
        found |= json.loads(caller.read(_OWN_SETTINGS.format(listed))[0] or "{}")
        found = {k: v for k, v in found.items() if v and not caller.ask(_setting(k, v)).error}
    return found


def _check(auditor: Auditor, own: Settings, survey: CallLog, caller: Caller) -> Iterator[Outcome]:
    caller.become(survey.role)
    callee, calls = survey.callee, _calls(survey)
    usual = _ask_each(caller, [it.call for it in calls], {})
    for (call, earlier), now in zip(calls, usual, strict=True):
        if not (callee.returns_set or earlier.error or now.error) and earlier.value != now.value:
            query = f"select {call.sql()}"
            if shown := auditor.show([query] * 2, _differ, survey.role):
                problem = "is IMMUTABLE, but gives another result each time"
                yield Defect.of(callee, problem, shown.lines(), _CURE.format("VOLATILE"))
                return
    is_output = auditor.members.types[callee.returns].builtin == "cstring"
    if survey.role and (defect := _with_another_role(auditor, survey, caller, usual)):
        yield defect
        return
    # A result such as a regclass prints by the search path, and a reset does not restore a session's own.
    path = {} if auditor.members.needs_path and _prints_by_path(auditor, callee.returns) else _OTHER_PATH
    for settings in filter(None, [*_OTHER_SETTINGS, own, path]):
        settings = {k: v for k, v in settings.items() if not (is_output and k in _FOR_OUTPUT)}
        answers = _ask_each(caller, [it.call for it in calls], settings)
        for (call, _), want, have in zip(calls, usual, answers, strict=True):
            if settings == _OTHER_PATH and (have.error or want.error):  # that is for install/schema
                continue
            if not _is_other(have, want):
                continue
            for name, value in settings.items():
                if not _is_other(_ask_each(caller, [call], {name: value})[0], want):
                    continue
                plain = [f"select {call.sql()}", _setting(name, value), f"select {call.sql()}"]
                apart = [_query(call, {}), "discard plans", _query(call, {name: value})]
                if shown := auditor.show(apart, _differ, survey.role):
                    is_alike = partial(_differ_alike, shown)
                    shown = auditor.show(plain, is_alike, survey.role) or shown
                    problem = f"is IMMUTABLE, but its result changes with {name}"
                    yield Defect.of(callee, problem, shown.lines(), _CURE.format("STABLE"))
                    return


def _with_another_role(
    auditor: Auditor, survey: CallLog, caller: Caller, usual: list[Answer]
) -> Defect | None:
    calls = [it.call for it in _calls(survey)]
    caller.become(None)
    answers = _ask_each(caller, calls, {})
    caller.become(survey.role)
    for call, want, have in zip(calls, usual, answers, strict=True):
        if not (have.error or want.error) and have.values != want.values:
            query = f"select {call.sql()}"
            script = [query, f"set session authorization {survey.role}", query]
            if shown := auditor.show(script, lambda it: it.values and _differ(it), None):
                problem = "is IMMUTABLE, but its result changes with the role"
                return Defect.of(survey.callee, problem, shown.lines(), _CURE.format("STABLE"))
    return None


def _ask_each(caller: Caller, calls: list[RoutineCall], settings: Settings) -> list[Answer]:
    """Ask each call under these settings. PL/pgSQL keeps what it has computed of a body in its plans."""
    queries = [_query(it, settings) for it in calls]
    together = caller.ask(";".join(["discard plans", *queries]), _SECONDS)
    if not together.error:
        return [Answer([it]) for it in together.values]
    return [caller.ask(f"discard plans;{it}", _SECONDS) for it in queries]


def _query(call: RoutineCall, settings: Settings) -> str:
    """A query that makes the call under these settings.

    Its arguments are read before they change, and its result is printed once they are reset.
    """
    columns = [f"c{n + 1}" for n in range(len(call.arguments))]
    inputs = [f"{it.sql()} as {name}" for it, name in zip(call.arguments, columns, strict=True)]
    inputs += [f"set_config({quoted(name)}, {quoted(value)}, true)" for name, value in settings.items()]
    result = call.applied_to(columns, {call.callee.label: call.callee.qualified})
    if not columns:  # it would be computed as the query is planned
        return ";".join([*(_setting(*it) for it in settings.items()), _outermost(call, result, "", settings)])
    return _outermost(call, result, f" from (select {', '.join(inputs)} offset 0) a", settings)


def _outermost(call: RoutineCall, result: str, source: str, settings: Settings) -> str:
    if call.callee.returns_set:
        result = f"(select array_agg(row(r)) from (select {result} as r limit {MOST_ROWS}) s)"
    resets = "".join(f", set_config({quoted(name)}, null, true)" for name in settings)
    computed = f"(select {result} as r{source} offset 0) b"
    return f"select {printed('r')} from (select r{resets} from {computed} offset 0) c"


def _setting(name: str, value: str) -> str:
    return f"set {name} = {quoted(value)}"


def _is_other(have: Answer, want: Answer) -> bool:
    is_timed_out = CANCELLED in (have.sqlstate, want.sqlstate)
    return not is_timed_out and (bool(have.error), have.values) != (bool(want.error), want.values)


def _differ(replayed: Replayed) -> bool:
    answers = [it for sql, it in zip(replayed.script, replayed.answers, strict=False) if "select" in sql]
    return len(answers) == 2 and _is_other(*answers)


def _differ_alike(model: Replayed, replayed: Replayed) -> bool:
    return _differ(replayed) and bool(replayed.last.error) == bool(model.last.error)


def _prints_by_path(auditor: Auditor, oid: int) -> bool:
    kind = auditor.members.types.get(oid)
    if not kind:
        return False
    return kind.builtin.startswith(("reg", "any", "record")) or any(
        _prints_by_path(auditor, it) for it in kind.parts
    )
