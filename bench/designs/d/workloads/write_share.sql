\set user random(1, :users)
\set document random(1, :documents)
select permissions.fga_write_tuple('user:' || (:user + 1000000), 'viewer', 'document:' || :document);
