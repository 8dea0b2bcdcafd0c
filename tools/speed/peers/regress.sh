echo "extension_destdir = '$DESTDIR'" >"$WORK/conf"
"$PG_REGRESS" --bindir="$BINDIR" --temp-instance="$WORK/instance" --temp-config="$WORK/conf" --outputdir="$WORK" \
  $(ls sql | sed 's/\.sql$//')
