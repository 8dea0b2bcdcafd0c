. "$PEERS/server.sh"
psql -Xqc 'create extension probe; create extension pgtap'
pg_prove -j2 t/*.sql
