\set user random(1, :users)
\set document random(1, :documents)
select permissions.put_policy('permit', 'user:' || (:user + 1000000), 'action:' || 'viewer', 'document:' || :document);
