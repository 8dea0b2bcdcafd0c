\set user random(1, :users)
\set document random(1, :documents)
select permissions.share('user', 'new' || :user, 'viewer', 'document', :document);
