# pytest-postgresql clones its template for each test, on the hand-tuned server.
. "$PEERS/server.sh"
"$PYTEST" -q -p pytest_postgresql.plugin test_peer.py
