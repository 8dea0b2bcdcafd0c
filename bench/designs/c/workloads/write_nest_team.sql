select permissions.nest_team('0', '1');
