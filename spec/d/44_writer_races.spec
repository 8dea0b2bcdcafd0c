# Two sessions write at once. The later one waits, and then sees the other's work or fails with 40001.

setup
{
    -- A block of this file cannot hold braces, so angle brackets stand for them.
    create function braces(source text) returns text language sql return translate(source, '<>', chr(123) || chr(125));
    create function write_model() returns text language plpgsql as $$
    begin
        perform permissions.fga_write_authorization_model(braces('<"schema_version": "1.1",
            "type_definitions": [<"type": "user">, <"type": "doc", "relations": <"viewer": <"this": <>>>,
                "metadata": <"relations": <"viewer": <"directly_related_user_types": [
                    <"type": "user">, <"type": "user", "condition": "never">]>>>>],
            "conditions": <"never": <"name": "never", "expression": "false">>>')::jsonb);
        return 'written';
    exception when others then
        return sqlstate;
    end$$;
    do $$ begin
        perform write_model(),
            permissions.cedar_put_policy('p', braces(
                'permit (principal, action, resource) when < principal in Team::"a" || !(principal in Team::"b") >;')),
            permissions.cedar_put_entities(braces('[<"uid": "user::\"ana\"", "parents": ["Team::\"a\"", "Team::\"b\""]>]')::jsonb);
    end $$;
}

teardown
{
    drop function write_model, braces;
    do $$ begin perform permissions.fga_delete_tuple('user:ana', 'viewer', 'doc:1'); end $$;
}

session first
step model { begin; select write_model(); }
step conditional
{
    begin;
    select permissions.fga_write(braces(
        '[<"user": "user:ana", "relation": "viewer", "object": "doc:1", "condition": <"name": "never">>]')::jsonb);
}
step delete_a { begin; select permissions.delete_subject('Team', 'a'); }
step commit { commit; }
step abort { rollback; }

session second
step read_committed { begin isolation level read committed; select 1 as snapshot; }
step repeatable_read { begin isolation level repeatable read; select 1 as snapshot; }
step serializable { begin isolation level serializable; select 1 as snapshot; }
step model_too { select write_model(); }
step unconditional { select permissions.fga_write_tuple('user:ana', 'viewer', 'doc:1'); }
step delete_b { select permissions.delete_subject('Team', 'b'); }
step end { commit; }
step check { select permissions.fga_check('user:ana', 'viewer', 'doc:1'); }
step ask { select decision from permissions.cedar_is_authorized('user::"ana"', 'Action::"view"', 'Doc::"1"'); }

permutation read_committed model model_too commit end
permutation repeatable_read model model_too commit end
permutation serializable model model_too commit end
permutation repeatable_read model commit model_too end
permutation serializable model commit model_too end
permutation serializable model model_too abort end

# A write without a condition does not replace one that it could not yet see.
permutation read_committed conditional unconditional commit end check
permutation repeatable_read conditional unconditional commit end check

# Deleting team a denies ana. Deleting team b as well must not let her back in.
permutation read_committed delete_a delete_b commit end ask
permutation repeatable_read delete_a delete_b commit end ask
