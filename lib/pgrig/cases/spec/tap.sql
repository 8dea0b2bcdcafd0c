-- pgrig's assertions. Each returns the TAP text that the spec's psql prints.
--
-- They write nothing and keep no count: a counter in a table or a setting would be lost at ROLLBACK,
-- and one in a sequence fails in a read-only transaction. Test points are therefore unnumbered, and
-- the runner counts them. Bodies in SQL-standard form are bound when created, so the caller's
-- search_path cannot change them, while the SQL given to throws_ok and lives_ok still runs under it.

-- They are there already if the project's set-up scripts call them.
select to_regprocedure('tap._announced(text)') is not null as installed \gset
\if :installed
    \quit
\endif

create schema tap;
grant usage on schema tap to public;

-- Text that stays on one line and holds no directive.
create function tap._escaped(words text) returns text language sql immutable
return replace(replace(translate(words, e'\n\r', '  '), e'\\', e'\\\\'), '#', e'\\#');

create function tap._comment(message text) returns text language sql immutable
return '# ' || regexp_replace(coalesce(message, 'NULL'), e'\r\n|\n|\r', e'\n# ', 'g');

create function tap.diag(message anycompatible) returns text language sql stable
as 'select tap._comment(message::pg_catalog.text)';

-- INFO always reaches the client, so the runner learns of a failure even if its text is never printed.
create function tap._announced(failure text) returns text language plpgsql as $$
begin
    raise info 'tap:failed %', failure;
    return failure;
end$$;

create function tap._point(passed boolean, description text, details text default null)
returns text language sql
return case
    when passed then 'ok' || coalesce(' - ' || tap._escaped(description), '')
    else tap._announced('not ok' || coalesce(' - ' || tap._escaped(description), ''))
        || case when details is null then '' else e'\n' || tap._comment(details) end
end;

create function tap._have_want(have text, want text) returns text language sql immutable
return replace('have: ' || coalesce(have, 'NULL') || e'\nwant: ' || coalesce(want, 'NULL'), e'\r', e'\\r');

create function tap.plan(assertions bigint) returns text language sql immutable
return '1..' || assertions::text;

-- The runner takes these two comments for "the plan is whatever ran between us".
create function tap.no_plan() returns text language sql immutable
return '#tap:no_plan';

create function tap.finish() returns setof text language sql immutable
begin atomic select '#tap:finish'; end;

create function tap.ok(passed boolean, description text default null) returns text language sql
return tap._point(passed, description, case when passed is null then tap._have_want(null, 'true') end);

create function tap.pass(description text default null) returns text language sql
return tap._point(true, description);

create function tap.fail(description text default null) returns text language sql
return tap._point(false, description);

create function tap.skip(why text default null, how_many bigint default 1) returns setof text language sql immutable
begin atomic
    select 'ok # SKIP ' || coalesce(tap._escaped(why), '') from generate_series(1, how_many);
end;

-- With every digit, whatever the caller has set.
create function tap._in_full(it anyelement) returns text language plpgsql set extra_float_digits = 3 as $$
begin
    return it::pg_catalog.text;
end$$;

-- Arrays compare by their element type's own equality, wherever that type's operators live.
-- A type that has none, such as json or point, compares as text.
create function tap._same(have anycompatible, want anycompatible) returns boolean language plpgsql as $$
begin
    return pg_catalog.array_eq(array[row(have)], array[row(want)]);
exception when undefined_function then
    return tap._same(tap._in_full(have), tap._in_full(want));
end$$;

-- Two types need not compare as their common type does: an integer loses digits on its way to a real.
-- And a type of the user's may have an `=` that no operator class knows. So the operator is asked too.
-- COALESCE turns a domain into its base type. Arrays of two types have no operator, but their elements may.
create function tap._distinct(have anyelement, want anycompatible) returns boolean language plpgsql as $$
declare
    home pg_catalog.text;
    answer boolean;
begin
    select oprnamespace::pg_catalog.regnamespace into home from pg_catalog.pg_operator
    where (oprname, oprleft, oprright) operator(pg_catalog.=)
        ('=', pg_catalog.pg_typeof(coalesce(have, null))::pg_catalog.oid,
            pg_catalog.pg_typeof(coalesce(want, null))::pg_catalog.oid);
    execute pg_catalog.format('select not $1 operator(%s.=) $2', coalesce(home, 'pg_catalog'))
        into answer using have, want;
    return coalesce(answer, false);
exception when undefined_function or ambiguous_function or insufficient_privilege then
    begin
        return exists (
            select from (select pg_catalog.unnest(have), pg_catalog.unnest(want)) as pairs(one, other)
            where tap._distinct(one, other));
    exception when undefined_function then
        return false;
    end;
end$$;

create function tap._equal(have anyelement, want anycompatible) returns boolean language plpgsql as $$
declare
    kind pg_catalog.oid := pg_catalog.pg_typeof(have);
begin
    if kind operator(pg_catalog.=) pg_catalog.pg_typeof(want) and kind operator(pg_catalog.<) 16384 then
        return tap._same(have, want);
    end if;
    return tap._same(have, want) and not tap._distinct(have, want);
end$$;

-- `how` is the name of the function that the spec called.
create function tap._compared(have anyelement, want anycompatible, description text, how text)
returns text language plpgsql as $$
declare
    alike boolean := how operator(pg_catalog.=) 'is';
begin
    if how operator(pg_catalog.=) 'set_eq' then
        return tap._compared_as_sets(have, want, description);
    elsif tap._equal(have, want) operator(pg_catalog.=) alike then
        return tap._point(true, description);
    end if;
    return tap._point(false, description, tap._have_want(
        tap._in_full(have), case when alike then tap._in_full(want) else 'anything else' end));
end$$;

-- Gives a quoted literal, which has no type yet, that of the other value.
create function tap._compared_alike(have anycompatible, want anycompatible, description text, how text)
returns text language plpgsql as $$
begin
    return tap._compared(have, want, description, how);
end$$;

-- `is`, `isnt` and `set_eq` take each value in its own type. An overload for a string type catches the literals.
-- Nothing converts to tap._literal, so it catches nothing else; but only a superuser can make such a type.
-- COALESCE turns a domain into its base type, whose constraints a literal need not meet.
select current_setting('is_superuser') as superuser \gset
\if :superuser
    set client_min_messages = warning;
    create type tap._literal;
    create function tap._literal(cstring) returns tap._literal language internal immutable strict as 'textin';
    create function tap._text(tap._literal) returns cstring language internal immutable strict as 'textout';
    create type tap._literal (input = tap._literal, output = tap._text, like = text, category = 'S');
    \set literal tap._literal
\else
    \set literal pg_catalog.text
\endif

select format(
    $$create function tap.%I(have %s, %I %s, description text default null) returns text language plpgsql as %L$$,
    name, have, other, want, format(body, other, quote_literal(name), plain))
from (values ('is', 'want', 'text'), ('isnt', 'unwanted', 'text'), ('set_eq', 'want', 'text[]'))
    functions(name, other, plain), (values
    ('anyelement', 'anycompatible', $$begin return tap._compared(have, %s, description, %s); end$$),
    (:'literal', :'literal',
        $$begin return tap._compared(have::pg_catalog.text::pg_catalog.%3$s,
            %1$s::pg_catalog.text::pg_catalog.%3$s, description, %2$s); end$$),
    ('anyelement', :'literal', $$declare point pg_catalog.text; begin
        execute pg_catalog.format('select tap._compared_alike(coalesce($1, null), %%L, $2, $3)', %1$s::pg_catalog.text)
        into point using have, description, %2$s;
        return point; end$$),
    (:'literal', 'anyelement', $$declare point pg_catalog.text; begin
        execute pg_catalog.format('select tap._compared_alike(%%L, coalesce($1, null), $2, $3)', have::pg_catalog.text)
        into point using %1$s, description, %2$s;
        return point; end$$)) overloads(have, want, body) \gexec

create function tap._only_in(these anyarray, those anycompatiblearray)
returns text language plpgsql set search_path = pg_catalog, pg_temp set extra_float_digits = 3 as $$
declare
    rest text[];
begin
    rest := array(select it::text from (select unnest(these) except select unnest(those)) as kept(it) order by 1);
    if rest = '{}' and pg_typeof(these) <> pg_typeof(those) then -- EXCEPT compared them in their common type
        begin
            rest := array(
                select one::text from (select unnest(these)) as ours(one) where one is not null
                and not exists (select from (select unnest(those)) as theirs(other) where one = other) order by 1);
        exception when undefined_function or ambiguous_function then
        end;
    end if;
    return rest;
exception when undefined_function then
    return tap._only_in(these::text[], those::text[]);
end$$;

create function tap._compared_as_sets(have anyarray, want anycompatiblearray, description text)
returns text language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    extra text := tap._only_in(have, want);
    missing text := tap._only_in(want, have);
begin
    return tap._point(
        extra = '{}' and missing = '{}' and (have is null) = (want is null), description,
        tap._have_want(have::text, want::text) || e'\nextra: ' || extra || e'\nmissing: ' || missing);
end$$;

-- Null when the statement ran, else its SQLSTATE and message.
create function tap._error_of(statement text, out state text, out message text) language plpgsql as $$
begin
    execute statement;
exception when others or assert_failure or query_canceled then
    state := sqlstate;
    message := sqlerrm;
end$$;

create function tap._runnable(statement text) returns text language plpgsql immutable as $$
begin
    if statement is null then
        raise null_value_not_allowed using message = 'the SQL to test is null';
    end if;
    return statement;
end$$;

create function tap.throws_ok(statement text, sqlstate text default null, description text default null)
returns text language sql
begin atomic
    select tap._point(
        state = coalesce(upper(sqlstate), state), description,
        tap._have_want(coalesce(state || ': ' || message, 'no error'), coalesce(sqlstate, 'any error')))
    from tap._error_of(tap._runnable(statement));
end;

create function tap.lives_ok(statement text, description text default null) returns text language sql
begin atomic
    select tap._point(state is null, description, tap._have_want(state || ': ' || message, 'no error'))
    from tap._error_of(tap._runnable(statement));
end;

grant execute on all functions in schema tap to public;
