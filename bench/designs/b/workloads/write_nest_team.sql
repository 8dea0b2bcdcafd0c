select permissions.add_parent('team:0', 'team:1');
