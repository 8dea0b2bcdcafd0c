# Two writers each add half of a cycle. At every isolation level, the second waits and then fails.

setup
{
    create function put_parent(child text, parent text) returns void language sql as $$
        select permissions.cedar_put_entities(jsonb_build_array(jsonb_build_object(
            'uid', permissions.cedar_uid('Team', child), 'parents', array[permissions.cedar_uid('Team', parent)])));
    $$;
}

teardown
{
    drop function put_parent;
    do $$ begin perform permissions.cedar_delete_entities('["Team::\"a\"", "Team::\"b\"", "Team::\"c\""]'); end $$;
}

session first
step a_in_b { begin; select put_parent('a', 'b'); }
step commit { commit; }
step abort { rollback; }

session second
step read_committed { begin isolation level read committed; select 1 as snapshot; }
step repeatable_read { begin isolation level repeatable read; select 1 as snapshot; }
step serializable { begin isolation level serializable; select 1 as snapshot; }
step b_in_a { select put_parent('b', 'a'); }
step c_in_a { select put_parent('c', 'a'); }
step end { commit; }

# The very first writes, when the lock's row does not exist yet.
permutation repeatable_read a_in_b b_in_a commit end

permutation read_committed a_in_b b_in_a commit end
permutation repeatable_read a_in_b b_in_a commit end
permutation serializable a_in_b b_in_a commit end

# An older snapshot fails even when there is nobody left to wait for.
permutation repeatable_read a_in_b commit b_in_a end
permutation serializable a_in_b commit b_in_a end

# Writers that make no cycle only wait.
permutation read_committed a_in_b c_in_a commit end
permutation serializable a_in_b b_in_a abort end
