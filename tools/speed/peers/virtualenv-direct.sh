# Debian's /usr/bin/psql is a Perl script that chooses a version. This spares each file its start.
PATH=$BINDIR:$PATH
. "$PEERS/virtualenv.sh"
