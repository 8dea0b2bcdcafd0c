\set user random(1, :users)
\set document random(1, :documents)
select set_config('permissions.subject_id', :user, false);
select permissions.cedar_is_authorized_current('Action::"viewer"', permissions.cedar_uid('document', :document));
