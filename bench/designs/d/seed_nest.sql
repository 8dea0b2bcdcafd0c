\ir workloads/write_nest_team.sql
