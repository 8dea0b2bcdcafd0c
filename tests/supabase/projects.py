"""A small Supabase project, to which each test adds what it is about."""

ALICE, BOB = (f"00000000-0000-0000-0000-00000000000{n}" for n in (1, 2))
FIRST = "supabase/migrations/20250101000000_notes.sql"
LATER = "supabase/migrations/20250202000000_later.sql"
NOTES = {
    "supabase/config.toml": 'project_id = "notes"\n',
    FIRST: """create table notes (author uuid references auth.users, body text);
alter table notes enable row level security;
create policy mine on notes for select to authenticated
    using (author = (select auth.uid()));
""",
    "supabase/seed.sql": f"""insert into auth.users (id, email) values ('{ALICE}', 'alice'), ('{BOB}', 'bob');
insert into notes select id, email from auth.users;
""",
}
AS_ALICE = f"""set local role authenticated; set local request.jwt.claims = '{{"sub": "{ALICE}"}}'"""


def pgtap(*statements):
    return "".join(
        f"{it};\n" for it in ("begin", "select no_plan()", *statements, "select * from finish()", "rollback")
    )


NOTES["supabase/tests/notes.test.sql"] = pgtap(
    AS_ALICE, "select results_eq('select body from notes', array['alice'], 'only her own')"
)
