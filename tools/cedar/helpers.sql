create schema oracle;

-- want is [decision, reasons, ids of the policies that failed].
create function oracle.decides(
    description text, principal text, action text, resource text, context jsonb, entities jsonb, want jsonb)
returns text language plpgsql as $$
declare
    answer record := permissions.cedar_is_authorized(principal, action, resource, context, entities);
    failed text[] := array(select id from jsonb_object_keys(answer.errors) id order by id collate "C");
begin
    return tap.is(jsonb_build_array(answer.decision, answer.reasons, failed), want, description);
end$$;

-- Stores the policy. A null want means that the text must be refused.
create function oracle.parses(description text, policy_id text, source text, want jsonb)
returns text language plpgsql as $$
begin
    return tap.is(permissions.cedar_put_policy(policy_id, source), want, description);
exception when syntax_error or invalid_parameter_value then
    return tap.ok(want is null, description) || case when want is null then '' else e'\n' || tap.diag(sqlerrm) end;
end$$;

-- The list must hold the allowed ids that are stored, and may hold other allowed ones. The single
-- check must agree with the engine on every candidate.
create function oracle.lists(
    description text, subject jsonb, action text, type text, candidates jsonb, stored jsonb, allowed jsonb)
returns text language plpgsql as $$
begin
    perform set_config('permissions.subject_type', subject ->> 'type', true),
            set_config('permissions.subject_id', subject ->> 'id', true);
    return tap.is(
        jsonb_build_object(
            'listed', array(select id from permissions.cedar_list_resources_current(action, type) id
                            where stored ? id or not allowed ? id order by 1),
            'checked', array(select id from jsonb_array_elements_text(candidates) id
                             where permissions.cedar_is_authorized_current(action, permissions.cedar_uid(type, id))
                             order by 1)),
        jsonb_build_object(
            'listed', array(select id from jsonb_array_elements_text(allowed) id where stored ? id order by 1),
            'checked', array(select id from jsonb_array_elements_text(allowed) id order by 1)),
        description);
end$$;
