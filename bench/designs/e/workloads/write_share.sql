\set user random(1, :users)
\set document random(1, :documents)
select permissions.cedar_link_template(
    'new/' || :document, 'viewer', permissions.cedar_uid('user', 'new' || :user), permissions.cedar_uid('document', :document));
