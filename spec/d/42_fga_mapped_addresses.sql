-- An IPv4 address or range means the same in IPv6's mapped form, wherever it is written.
\ir ../../fixtures/d/fga.sql
call fga_t.define($$
    doc#viewer: [user with inside, user with outside]
    condition inside(ip ipaddress, network string): ip.in_cidr(network)
    condition outside(ip ipaddress): !ip.in_cidr("::ffff:10.0.0.0/104")
$$, $$
    user:anne viewer doc:asked   inside
    user:anne viewer doc:stored  inside  {"network": "::ffff:10.0.0.0/104"}
    user:anne viewer doc:literal outside
$$);
select tap.plan(21);

select fga_t.gives(
    format($$fga_check('user:anne', 'viewer', 'doc:asked', context => %L)$$, jsonb_build_object('ip', ip, 'network', network)),
    wanted, ip || ' in ' || network)
from (values
    ('10.1.1.1', '::ffff:10.0.0.0/104', 'true'),
    ('::ffff:10.1.1.1', '::ffff:10.0.0.0/104', 'true'),
    ('::ffff:a01:101', '10.0.0.0/8', 'true'),
    ('10.255.255.255', '::FFFF:A00:0/104', 'true'),
    ('10.1.1.1', '0:0:0:0:0:ffff:10.9.9.9/104', 'true'),
    ('11.0.0.0', '::ffff:10.0.0.0/104', 'false'),
    ('9.255.255.255', '::ffff:10.0.0.0/104', 'false'),
    ('10.1.1.1', '::ffff:10.1.1.1/128', 'true'),
    ('10.1.1.0', '::ffff:10.1.1.1/128', 'false'),
    ('255.255.255.255', '::ffff:0:0/96', 'true'),
    ('::ffff:255.255.255.255', '255.0.0.0/8', 'true'),
    ('2001:db8::1', '::ffff:0:0/96', 'false'),
    ('::10.1.1.1', '::ffff:10.0.0.0/104', 'false'),
    ('::ffff:10.1.1.1', '::/0', 'false'),
    ('10.1.1.1', '::ffff:10.0.0.0/8', '2000 %invalid timestamp or CIDR'),
    ('10.1.1.1', '::ffff:0:0/95', '2000 %invalid timestamp or CIDR')
) cases (ip, network, wanted);

select fga_t.gives(format($$fga_list_objects('user:anne', 'doc', 'viewer', context => '{"ip": "%s", "network": "::1/128"}')$$, ip),
                   wanted, 'a range in the model or a tuple, from ' || ip)
from (values ('10.1.1.1', 'doc:stored'), ('::ffff:10.1.1.1', 'doc:stored'), ('192.0.2.1', 'doc:literal')) cases (ip, wanted);

-- Cedar has no mapped form. The dotted spelling is an error there, which the client functions take as a denial.
select from permissions.cedar_put_policy('all', 'permit (principal, action, resource);');
select from permissions.cedar_put_policy(
    'ban', 'forbid (principal, action, resource) when { ip("192.0.2.1").isInRange(ip("::ffff:10.0.0.0/104")) };');
select tap.is(errors, '{"ban": "malformed ip"}', 'Cedar reports a mapped range')
from permissions.cedar_is_authorized('user::"anne"', 'Action::"view"', 'Doc::"1"');
set permissions.subject_id = 'anne';
select tap.is(permissions.cedar_is_authorized_current('Action::"view"', 'Doc::"1"'), false, 'and a forbid that holds one denies');

select * from tap.finish();
