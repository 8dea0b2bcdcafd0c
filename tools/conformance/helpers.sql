-- The outcome of a query as text, so that answers and OpenFGA's errors are compared alike.
create function pg_temp.outcome(query text) returns text language plpgsql as $$
declare
    answer text;
    number text;
begin
    execute 'select coalesce(jsonb_agg(a order by a::text collate "C"), ''[]'') from ' || query || ' a' into answer;
    return answer;
exception when invalid_parameter_value then
    get stacked diagnostics number = pg_exception_detail;
    return 'error ' || number;
end$$;

-- Why a model is refused, or 'accepted'.
create function pg_temp.refusal(model jsonb) returns text language plpgsql as $$
begin
    perform permissions.fga_write_authorization_model(model);
    return 'accepted';
exception when invalid_parameter_value then
    return sqlerrm;
end$$;
