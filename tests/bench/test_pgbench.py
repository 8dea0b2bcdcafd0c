from pgrig.bench.pgbench import WorkloadScript


def test_meta_commands_end_statements_but_not_inside_quotes(tmp_path):
    (path := tmp_path / "w.sql").write_text(
        "\\set a 1 + \\\n  2 -- it's\nbegin \\; select '\n\\x' as a \\gset\nselect $$\\; commit; $$;\nend;\n"
    )
    assert [it.tokens[0].word for it in WorkloadScript.read(path).boundaries] == ["begin", "end"]
