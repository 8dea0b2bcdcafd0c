. "$PEERS/server.sh"
createdb installed
psql -Xq -d installed -c 'create extension probe; create extension pgtap'
ls t/*.sql | xargs -P2 -n1 sh -c '
  db=test_$$
  createdb -T installed $db
  out=$(psql -XqAt -v ON_ERROR_STOP=1 -d $db -f "$0") || echo "failed $0"
  case $out in *"not ok"*|*"Looks like"*) echo "failed $0";; esac
  dropdb $db'
