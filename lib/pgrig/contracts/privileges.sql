-- For each question: whether the role holds the privilege on the whole object, and else on which columns.
select case kind
        when 'table' then has_table_privilege(role, object, privilege)
        when 'column' then has_column_privilege(role, object, part, privilege)
        when 'sequence' then has_sequence_privilege(role, object, privilege)
        when 'function' then has_function_privilege(role, object, privilege)
        when 'schema' then has_schema_privilege(role, object, privilege)
    end,
    case when kind = 'table' and privilege in ('SELECT', 'INSERT', 'UPDATE', 'REFERENCES') then array(
        select attname::text from pg_attribute
        where attrelid = object and attnum > 0 and not attisdropped and attacl is not null
            and has_column_privilege(role, object, attnum, privilege)
        order by attnum)
    end
from unnest(%s::text[], %s::name[], %s::oid[], %s::text[], %s::text[])
    with ordinality asked (kind, role, object, part, privilege, place)
order by place
