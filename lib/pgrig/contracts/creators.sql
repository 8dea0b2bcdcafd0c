-- For each schema, the roles that can create objects in it and do not already have the powers of this role.
select n.nspname, array(
    select case creator when 0 then 'PUBLIC' else pg_get_userbyid(creator) end
    from (
        select grantee from aclexplode(n.nspacl) where privilege_type = 'CREATE'
        union select n.nspowner
    ) creators (creator)
    where case when creator = 0 then true when pg_get_userbyid(creator) = 'pg_database_owner' then false
        else not pg_has_role(creator, %s::name, 'MEMBER')
            and not (select rolsuper from pg_roles where oid = creator) end
    order by 1)
from pg_namespace n
