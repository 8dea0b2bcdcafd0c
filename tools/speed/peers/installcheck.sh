# A hand-tuned server that keeps running, in a copy of the installation. No bitcode is built, as with pgrig.
set -e
export PATH=$BINDIR:$PATH PGHOST=$WORK
case $1 in
start)
  initdb -D "$WORK/data" --no-sync --auth=trust --encoding=UTF8 --locale=C --lc-ctype=C.UTF-8
  pg_ctl -D "$WORK/data" -l "$WORK/log" -w start -o "-k $WORK -c listen_addresses= \
    -c fsync=off -c full_page_writes=off -c synchronous_commit=off -c autovacuum=off -c jit=off" ;;
check) make with_llvm=no install installcheck ;;
stop) pg_ctl -D "$WORK/data" -m immediate stop ;;
esac
