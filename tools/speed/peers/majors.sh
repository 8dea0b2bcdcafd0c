# Each argument is a Postgres that this may install into.
set -e
for prefix; do
  set -- "PG_CONFIG=$prefix/bin/pg_config" "CC=cc -idirafter $WORK" with_llvm=no FLEX=flex PERL=perl
  make "$@" clean
  make "$@" -j2 install
  make "$@" installcheck "EXTRA_REGRESS_OPTS=--temp-instance=$WORK/instance"
done
