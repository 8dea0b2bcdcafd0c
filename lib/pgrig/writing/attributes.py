"""For each attribute in snapshot/catalogs: how a difference in it is written, or why it cannot be."""

from collections.abc import Callable, Mapping

from pgrig.snapshot.difference import Values
from pgrig.writing import alterations as alter
from pgrig.writing import columns
from pgrig.writing.alterations import Writer, rebuilt, replaced
from pgrig.writing.change import MAY_FAIL, REWRITES
from pgrig.writing.creating import SECRET
from pgrig.writing.granting import change_privileges, change_standalone_privileges
from pgrig.writing.plan_state import RoundPlan, finding
from pgrig.writing.spelling import altering, quoted_name, quoted_text, referred

_STORAGE = {"p": "PLAIN", "e": "EXTERNAL", "m": "MAIN", "x": "EXTENDED"}
_FOLLOWS = "it follows from other definitions"
_SHARED = "it belongs to the user's cluster or database, not to the extension"
_LARGE_OBJECT = "a large object has no name by which a script could find it"


def _clause(
    spell: Callable[[str | None], str | None], warning: str = "", *, kind: str = "", or_rebuild: bool = False
) -> Writer:
    """ALTER, with the clause for the new value. None: another attribute's statement sets that value."""

    def write(plan: RoundPlan, difference: Values) -> None:
        address, cause = difference.address, finding(difference)
        if cause in plan.refused:
            rebuilt(plan, difference)
        elif clause := spell(difference.left[0]):
            start = f"ALTER {kind} {address.identity}" if kind else altering(address)
            shown = "" if clause.startswith("DROP") or address.type == "sequence" else warning
            plan.write(f"{start} {clause}", cause, warning=shown, has_alternative=or_rebuild)

    return write


def _choice(clauses: Mapping[str, str], warning: str = "", kind: str = "") -> Writer:
    return _clause(lambda value: clauses.get(value or ""), warning, kind=kind)


def _flag(on: str, off: str, warning: str = "", kind: str = "") -> Writer:
    return _choice({"true": on, "false": off}, warning, kind)


def _function(form: str) -> Writer:
    return _clause(lambda value: form.format(referred(value, "function")), or_rebuild=True)


def _refreshed(plan: RoundPlan, difference: Values) -> None:
    ending = "" if difference.left == ("true",) else " WITH NO DATA"
    plan.write(f"REFRESH MATERIALIZED VIEW {difference.address.identity}{ending}", finding(difference))


def _wrapper_function(word: str) -> Writer:
    return _clause(lambda value: f"{word} {referred(value, 'function')}" if value else f"NO {word}")


def _all(way: Writer | str, names: str) -> dict[str, Writer | str]:
    return dict.fromkeys(names.split(", "), way)


_STATISTICS = _clause(lambda value: f"SET STATISTICS {value or -1}")
_ROLE_FLAGS = ("superuser", "inherit", "createrole", "createdb", "login", "replication", "bypassrls")

# These mean the same in each catalog that does not list them.
COMMON: dict[str, Writer | str] = {
    "owner": alter.owner,
    "privileges": change_privileges,
    "comment": alter.comment,
}

# Where a text stands in the place of a function, it says why no statement can be written.
WAYS: dict[str, dict[str, Writer | str]] = {
    "pg_class": {
        "kind": rebuilt,
        "of type": _clause(lambda value: f"OF {referred(value, 'type')}" if value else "NOT OF"),
        "access method": _clause(
            lambda value: value and f"SET ACCESS METHOD {quoted_name(referred(value, 'access method'))}",
            REWRITES,
        ),
        "tablespace": _clause(
            lambda value: f"SET TABLESPACE {quoted_name(referred(value or 'pg_default', 'tablespace'))}",
            REWRITES,
        ),
        "persistence": _choice({"p": "SET LOGGED", "u": "SET UNLOGGED"}, REWRITES),
        "row level security": _flag("ENABLE ROW LEVEL SECURITY", "DISABLE ROW LEVEL SECURITY"),
        "forced row level security": _flag("FORCE ROW LEVEL SECURITY", "NO FORCE ROW LEVEL SECURITY"),
        "populated": _refreshed,
        "replica identity": _choice(
            {"d": "REPLICA IDENTITY DEFAULT", "n": "REPLICA IDENTITY NOTHING", "f": "REPLICA IDENTITY FULL"}
        ),
        **_all(alter.storage_options, "options, toast options"),
        "partition bound": alter.parents,
        "column order": alter.column_order,
    },
    "pg_attribute": {
        **_all(columns.change_type, "type, collation"),
        "not null": _flag("SET NOT NULL", "DROP NOT NULL", MAY_FAIL),
        "identity": columns.change_identity,
        "generated": columns.change_generated,
        "storage": _choice({key: f"SET STORAGE {word}" for key, word in _STORAGE.items()}),
        "compression": _choice(
            {"": "SET COMPRESSION DEFAULT", "p": "SET COMPRESSION pglz", "l": "SET COMPRESSION lz4"}
        ),
        "statistics target": _STATISTICS,
        **_all(_FOLLOWS, "defined locally, times inherited"),
        "options": alter.storage_options,
        "foreign options": alter.foreign_options,
    },
    "pg_attrdef": {"default": columns.change_default},
    "pg_constraint": {
        "definition": alter.constraint_definition,
        "no inherit": rebuilt,
        **_all(_FOLLOWS, "defined locally, times inherited, parent constraint"),
        **_all(_FOLLOWS, "key comparison, referenced key comparison, referencing key comparison"),
    },
    "pg_index": {
        **_all(rebuilt, "definition, primary key, exclusion, checked at once"),
        **_all(_FOLLOWS, "valid, ready, live"),
        **_all(alter.index_use, "clustered, is the replica identity"),
        "statistics targets": alter.index_statistics,
    },
    "pg_inherits": {"parents": alter.parents},
    "pg_partitioned_table": {"partition key": rebuilt, "default partition": _FOLLOWS},
    "pg_sequence": {
        **_all(alter.sequence_options, "type, start, increment, maximum, minimum"),
        "cache": _clause("CACHE {}".format),
        "cycle": _flag("CYCLE", "NO CYCLE"),
    },
    "pg_rewrite": {"definition": alter.view_or_rule, "state": alter.state},
    "pg_trigger": {
        "definition": replaced,
        "state": alter.state,
        "parent trigger": _FOLLOWS,
        "trigger state": alter.constraint_triggers,
    },
    "pg_policy": {
        **_all(rebuilt, "command, permissive"),
        **_all(alter.policy_clause, "using, with check, roles"),
    },
    "pg_statistic_ext": {
        **_all(rebuilt, "table, kinds, columns, expressions"),
        "statistics target": _STATISTICS,
    },
    "pg_foreign_table": {"server": rebuilt, "foreign options": alter.foreign_options},
    "pg_proc": {
        **_all(
            replaced, "kind, language, result, body, source, library, volatility, parallel, security definer"
        ),
        **_all(replaced, "leakproof, strict, cost, rows, support, transforms, settings, arguments"),
    },
    "pg_aggregate": {
        **_all(
            replaced, "aggregate kind, direct arguments, sfunc, stype, sspace, initcond, finalfunc, sortop"
        ),
        **_all(replaced, "finalfunc_extra, finalfunc_modify, combinefunc, serialfunc, deserialfunc, msfunc"),
        **_all(
            replaced, "minvfunc, mstype, msspace, minitcond, mfinalfunc, mfinalfunc_extra, mfinalfunc_modify"
        ),
    },
    "pg_language": _all(replaced, "procedural, trusted, handler, inline handler, validator"),
    "pg_transform": _all(replaced, "from sql, to sql"),
    "pg_event_trigger": {**_all(rebuilt, "event, function, tags"), "state": alter.state},
    "pg_operator": {
        # ALTER OPERATOR takes more from Postgres 17 on, but the script must run on older servers too.
        **_all(rebuilt, "function, result, merges, hashes"),
        **_all(alter.operator_link, "commutator, negator"),
        "restrict": _function("SET (RESTRICT = {})"),
        "join": _function("SET (JOIN = {})"),
    },
    "pg_am": _all(rebuilt, "handler, type"),
    "pg_opclass": _all(rebuilt, "family, type, default, storage"),
    "pg_amop": _all(rebuilt, "purpose, sort family"),
    "pg_type": {
        **_all(rebuilt, "kind, defined, base type, collation"),
        **_all(_FOLLOWS, "relation, array"),
        "not null": _flag("SET NOT NULL", "DROP NOT NULL", MAY_FAIL, "DOMAIN"),
        "default": _clause(lambda value: f"SET DEFAULT {value}" if value else "DROP DEFAULT", kind="DOMAIN"),
        "storage": _choice({key: f"SET (STORAGE = {word})" for key, word in _STORAGE.items()}),
        **{
            name: _clause(lambda value, name=name: f"SET ({name.upper()} = {referred(value, 'function')})")  # type: ignore[misc]
            for name in ("subscript", "receive", "send", "typmod_in", "typmod_out", "analyze")
        },
        **_all(
            "Postgres cannot alter this in a type, and stored values depend on it",
            "length, passed by value, alignment, category, preferred, delimiter, element, input, output",
        ),
    },
    "pg_enum": {"labels": alter.enum_labels},
    "pg_range": _all(
        rebuilt, "subtype, multirange, subtype collation, subtype_opclass, canonical, subtype_diff"
    ),
    "pg_cast": _all(rebuilt, "function, context, method"),
    "pg_collation": _all(
        rebuilt, "provider, deterministic, encoding, lc_collate, lc_ctype, locale, ICU locale, rules"
    ),
    "pg_conversion": _all(rebuilt, "from, to, function, default"),
    "pg_ts_config": {"parser": rebuilt},
    "pg_ts_config_map": {"mappings": alter.text_search_mappings},
    "pg_ts_dict": {"template": rebuilt, "options": alter.dictionary_options},
    "pg_ts_parser": _all(rebuilt, "start, gettoken, end, headline, lextypes"),
    "pg_ts_template": _all(rebuilt, "init, lexize"),
    "pg_extension": {
        **_all("the control file decides it", "owner, schema, relocatable, version"),
        "extconfig": "only a write to pg_extension removes the OID of a relation that has been dropped",
        "pg_extension_config_dump (extconfig)": alter.config_dump,
    },
    "pg_depend": {
        "member of": alter.membership,
        "depends on": alter.extension_dependency,
        "owned by": alter.owned_by,
    },
    "pg_seclabel": {"security label": alter.security_label},
    "pg_default_acl": {"privileges": change_standalone_privileges},
    "pg_largeobject_metadata": _all(_LARGE_OBJECT, "MD5 of the content, owner, privileges, comment"),
    "pg_foreign_data_wrapper": {
        "handler": _wrapper_function("HANDLER"),
        "validator": _wrapper_function("VALIDATOR"),
        "options": alter.foreign_options,
    },
    "pg_foreign_server": {
        **_all("dropping the server would drop users' mappings and their passwords", "wrapper, type"),
        "version": _clause(lambda value: f"VERSION {quoted_text(value)}"),
        "options": alter.foreign_options,
    },
    "pg_user_mapping": {"options": alter.foreign_options},
    "pg_publication": {
        "all tables": rebuilt,
        **_all(
            alter.published_actions,
            "publishes insert, publishes update, publishes delete, publishes truncate",
        ),
        "publish_via_partition_root": _clause("SET (publish_via_partition_root = {})".format),
        "publish_generated_columns": _choice(
            {"n": "SET (publish_generated_columns = none)", "s": "SET (publish_generated_columns = stored)"}
        ),
    },
    "pg_publication_rel": _all(rebuilt, "row filter, columns"),
    "pg_authid": {
        **{name: _flag(name.upper(), f"NO{name.upper()}") for name in _ROLE_FLAGS},
        "connection limit": _clause("CONNECTION LIMIT {}".format),
        "valid until": _clause(lambda value: f"VALID UNTIL {quoted_text(value or 'infinity')}"),
        "password": SECRET,
    },
    "pg_auth_members": _all(_SHARED, "grantor, admin option, inherit option, set option"),
    "pg_db_role_setting": {"settings": alter.role_settings},
    "pg_database": {
        **_all(_SHARED, "owner, encoding, locale provider, lc_collate, lc_ctype, locale"),
        **_all(
            _SHARED, "ICU locale, ICU rules, is_template, allow_connections, connection limit, tablespace"
        ),
    },
    "pg_shseclabel": {"security label": _SHARED},
    "pg_tablespace": {"options": alter.storage_options},
    "pg_subscription": {
        **_all(_SHARED, "enabled, connection, publications, slot_name, binary, streaming, two_phase, origin"),
        **_all(
            _SHARED,
            "disable_on_error, password_required, run_as_owner, failover, synchronous_commit, skip lsn",
        ),
    },
}


def way_for(catalog: str, attribute: str) -> Writer | str | None:
    return WAYS.get(catalog, {}).get(attribute) or COMMON.get(attribute)
