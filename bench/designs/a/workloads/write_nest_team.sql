select permissions.write_tuple('team:0#member', 'member', 'team:1');
