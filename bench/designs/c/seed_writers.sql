grant select, insert, delete on permissions.members, permissions.nestings to authenticated;
