-- The subject comes from the JWT, then from a setting; with neither there is none.
\ir ../fixtures/ids.sql
select tap.plan(12);

select tap.is(permissions.current_subject_id(), null, 'a new session has no subject');
select tap.is(permissions.current_subject_type(), 'user', 'the type is user by default');

set permissions.subject_id = :'alice';
select tap.is(permissions.current_subject_id(), :'alice', 'the setting names the subject');
set request.jwt.claims = '{"sub": "from-jwt"}';
select tap.is(permissions.current_subject_id(), 'from-jwt', 'the JWT wins over the setting');
set request.jwt.claims = '{"sub": ""}';
select tap.is(permissions.current_subject_id(), :'alice', 'an empty sub does not count');
set request.jwt.claims = '{"role": "anon"}';
select tap.is(permissions.current_subject_id(), :'alice', 'nor do claims without a sub');
set request.jwt.claims = 'not json';
select tap.throws_ok('select permissions.current_subject_id()', '22P02', 'broken claims never fall back to the setting');
set request.jwt.claims = '';
select tap.is(permissions.current_subject_id(), :'alice', 'empty claims do not count');
set permissions.subject_id = '';
select tap.is(permissions.current_subject_id(), null, 'an empty setting is no subject');

begin;
set local permissions.subject_id = :'bob';
set local permissions.subject_type = 'service';
select tap.is(permissions.current_subject_type(), 'service', 'the setting names the type');
commit;
select tap.is(permissions.current_subject_id(), null, 'a local subject ends with its transaction');
select tap.is(permissions.current_subject_type(), 'user', 'and so does a local type');

select * from tap.finish();
