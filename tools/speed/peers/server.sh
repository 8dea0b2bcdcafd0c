# A hand-tuned throwaway server in $WORK, which sees the extension in $DESTDIR.
set -e
export PATH=$BINDIR:$PATH PGHOST=$WORK PGDATABASE=postgres
$AS_SERVER initdb -D "$WORK/data" --no-sync --auth=trust --encoding=UTF8 --locale=C >/dev/null
trap '$AS_SERVER pg_ctl -D "$WORK/data" -m immediate stop >/dev/null; rm -rf "$WORK/data"' EXIT
$AS_SERVER pg_ctl -D "$WORK/data" -l "$WORK/log" -w start >/dev/null -o "-k $WORK -c listen_addresses= \
  -c fsync=off -c full_page_writes=off -c synchronous_commit=off -c autovacuum=off -c extension_destdir=$DESTDIR"
