#!/bin/sh
# Make the image pgrig-base:MAJOR from Debian's packages alone, for a machine that reaches no image registry.
# It has the Postgres of that Debian release, and prints its major. It needs root and debootstrap.
set -eu
release=${1:-bookworm}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM

debootstrap --variant=minbase --include=ca-certificates "$release" "$work/root" >"$work/log" 2>&1 \
  || { tail "$work/log" >&2; exit 1; }
rm "$work"/root/var/cache/apt/archives/*.deb
# Where packages come through a proxy, the image must trust what this machine trusts.
cp -r /usr/local/share/ca-certificates/. "$work/root/usr/local/share/ca-certificates" 2>/dev/null || true
tar -C "$work/root" -cf "$work/root.tar" .
rm -rf "$work/root"

cat >"$work/Dockerfile" <<'END'
FROM scratch
ADD root.tar /
RUN update-ca-certificates && apt-get update \
    && mkdir /etc/postgresql-common && echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.conf \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends postgresql \
    && ln -s /usr/lib/postgresql/*/bin/postgres /usr/local/bin/ && apt-get clean && rm -rf /var/lib/apt/lists/*
ENV PIP_CERT=/etc/ssl/certs/ca-certificates.crt
END
docker build --iidfile "$work/id" "$work" >"$work/log" 2>&1 || { tail -n 30 "$work/log" >&2; exit 1; }
image=$(cat "$work/id")
major=$(docker run --rm --network none "$image" ls /usr/lib/postgresql)
docker tag "$image" "pgrig-base:$major"
echo "$major"
