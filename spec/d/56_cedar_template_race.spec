# Linking a template races with replacing it. In either order, a link obeys the newest template, and
# never outlives the slots that it filled.

setup
{
    create function put_template(scope text) returns void language plpgsql as $$
    begin
        perform permissions.cedar_put_template('share', format('permit (%s);', scope));
    end$$;
    select put_template('principal == ?principal, action, resource');
}

teardown
{
    drop function put_template;
    select permissions.cedar_delete_policy('link'), permissions.cedar_delete_template('share');
}

session linker
step link { begin; select permissions.cedar_link_template('link', 'share', 'user::"ana"'); }
step linked { commit; }
step ask {
    select verb, decision
    from unnest(array['view', 'edit']) verb,
         permissions.cedar_is_authorized('user::"ana"', permissions.cedar_uid('Action', verb), 'Doc::"a"');
}

session author
step read_committed { begin isolation level read committed; }
step repeatable_read { begin isolation level repeatable read; select 1 as snapshot; }
step narrow { select put_template('principal == ?principal, action == Action::"view", resource'); }
step change_slots { select put_template('principal, action, resource == ?resource'); }
step drop { select permissions.cedar_delete_template('share'); }
step replaced { commit; }

# The link comes first.
permutation read_committed link narrow linked replaced ask
permutation read_committed link change_slots linked replaced ask
permutation read_committed link drop linked replaced ask

# The link comes first, but the author's snapshot cannot see it.
permutation repeatable_read link linked narrow replaced ask
permutation repeatable_read link linked change_slots replaced ask

# The replacement comes first.
permutation read_committed narrow link replaced linked ask
permutation read_committed change_slots link replaced linked ask
permutation read_committed drop link replaced linked ask
