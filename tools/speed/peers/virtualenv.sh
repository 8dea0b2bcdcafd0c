pg_virtualenv -v "$MAJOR" -o "extension_destdir=$DESTDIR" \
  sh -c "psql -Xqc 'create extension probe; create extension pgtap' && pg_prove -j2 t/*.sql"
