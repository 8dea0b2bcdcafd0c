"""Authors' statements in the forms that an upgrade needs: replacing, or harmless where already done."""

from pgrig.sql.parsing import Script
from pgrig.writing.spelling import dollar_quoted, quoted_text

THIS_DATABASE = "<this database>"
_REPLACEABLE = {"function", "procedure", "aggregate", "view", "rule", "trigger", "transform", "language"}
_SKIPPABLE = {"table", "index", "sequence", "schema", "statistics", "collation", "server", "view"}
_MODIFIERS = {"unique", "unlogged", "foreign", "materialized", "recursive", "trusted", "procedural"}
_ALREADY_THERE = (
    "duplicate_object OR duplicate_table OR duplicate_column OR duplicate_function"
    " OR invalid_table_definition"
)  # the last is for a second primary key


def or_replace(sql: str) -> str:
    create, following, *_ = (it for it in Script(sql).tokens if not it.is_comment)
    if following.word == "or":
        return sql
    return sql[: create.end] + _in_case_of(create.text, " OR REPLACE") + sql[create.end :]


def unless_present(sql: str) -> str:
    """Guard a statement that creates or adds something which the users of some paths have already."""
    tokens = [it for it in Script(sql).tokens if not it.is_comment]
    words = [it.word for it in tokens]
    if words[0] == "create":
        place = next(number for number, word in enumerate(words) if number and word not in _MODIFIERS)
        if words[1] == "or" or words[place + 1] == "if":
            return sql
        if words[place] in _REPLACEABLE and "materialized" not in words[:place]:
            return or_replace(sql)
        if words[place] in _SKIPPABLE and words[place + 1] != "on":
            end = tokens[place].end
            return sql[:end] + _in_case_of(tokens[0].text, " IF NOT EXISTS") + sql[end:]
    elif "add" not in words:
        return sql
    return ignoring(_ALREADY_THERE, sql)


def ignoring(conditions: str, sql: str) -> str:
    return "DO " + dollar_quoted(f" BEGIN\n  {sql}\nEXCEPTION WHEN {conditions} THEN NULL;\nEND ") + ";"


def in_this_database(sql: str) -> str:
    """Fill in THIS_DATABASE as the statement runs, since only the server knows that name."""
    before, after = map(quoted_text, sql.split(THIS_DATABASE, 1))
    return "DO " + dollar_quoted(
        f" BEGIN EXECUTE {before} || quote_ident(current_database()) || {after}; END "
    )


def under_search_path(path: str, sql: str) -> str:
    """The statements after it must find names as before."""
    return (
        "SELECT set_config('pgrig.search_path', current_setting('search_path'), true);\n"
        f"SET LOCAL search_path = {path or chr(39) * 2};\n{sql}\n"
        "SELECT set_config('search_path', current_setting('pgrig.search_path'), true);"
    )


def _in_case_of(model: str, words: str) -> str:
    return words.lower() if model.islower() else words
