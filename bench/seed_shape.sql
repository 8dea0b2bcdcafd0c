-- The data of every design: the application's documents, and in schema `bench` the facts that each
-- design's seeds write through its own API. Nothing is random, so every server builds the same rows.
create schema bench;

-- Spreads consecutive numbers over 1..range.
create function bench.scatter(n bigint, range integer) returns integer immutable
return n * 2654435761 % 4294967291 % range + 1;

create table documents (id integer primary key, org_id integer not null, folder_id integer not null, title text not null);
insert into documents
select id, (folder_id - 1) / 10 + 1, folder_id, 'Document ' || id
from generate_series(1, :documents) id, bench.scatter(id, :orgs * 10) folder_id;
create index on documents (org_id, id);
create index on documents (folder_id, id);
alter table documents enable row level security;
grant select on documents to authenticated;

create table bench.folders as select id, (id - 1) / 10 + 1 as org_id from generate_series(1, :orgs * 10) id;

-- Everyone has a role in their own organisation, and every tenth user views the next one too.
create table bench.roles as
select id as user_id, id % :orgs + 1 as org_id, (array['viewer', 'editor', 'admin'])[id % 3 + 1] as role
from generate_series(1, :users) id
union all
select id, (id + 1) % :orgs + 1, 'viewer' from generate_series(10, :users, 10) id;

create table bench.folder_viewers as
select id as user_id, bench.scatter(id, :orgs * 10) as folder_id from generate_series(5, :users, 5) id;

-- Teams form chains when `chain` is set, else one tree with four children to a team. Team 1 is the deepest.
select case when :chain > 0 then :users / 10 / :chain * :chain else :users / 10 end
       * :team_factor as teams \gset

create table bench.teams as
select id, case
    when :chain > 0 then case when id % nullif(:chain, 0) > 0 then id + 1 end
    when id < :teams then :teams - (:teams - id - 1) / 4
end as parent_id
from generate_series(1, :teams) id;

-- In chains, users are in the leaves. Team 0 has 1,000 users of its own, and is nested in the nesting phase.
create table bench.members as
select user_id, (user_id * 7 + n * 3) % (:teams / greatest(:chain, 1)) * greatest(:chain, 1) + 1 as team_id
from generate_series(1, :users) user_id, generate_series(1, :teams_per_user) n
union
select :users + n, 0 from generate_series(1, 1000) n;

-- Document 1 is shared with the topmost team above team 1.
create table bench.team_shares as
select t.id as team_id, bench.scatter(t.id * 1000 + n, :documents) as document_id,
       case n % 5 when 0 then 'editor' else 'viewer' end as level
from bench.teams t, generate_series(1, :shares_per_team) n
union
select min(id), 1, 'viewer' from bench.teams where parent_id is null;

create table bench.user_shares as
select id as user_id, bench.scatter(id * 2 + n, :documents) as document_id, (array['viewer', 'editor'])[n] as level
from generate_series(1, :users) id, generate_series(1, 2) n;

analyze;
