#!/bin/sh
# Run pgrig on the image's own Postgres. With PGBIN set, a wrong major is an error and nothing is fetched.
set -eu
if ! server=$(command -v postgres); then
  echo "the base image has no postgres on its PATH" >&2
  exit 2
fi
PGBIN=$(dirname "$(realpath "$server")") exec pgrig "$@"
