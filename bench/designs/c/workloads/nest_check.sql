-- \gset fails the workload unless the check allows.
\set user :users + random(1, 1000)
select set_config('permissions.subject_id', :user, false);
select true as allowed where permissions.can('viewer', 'document', '1') \gset
