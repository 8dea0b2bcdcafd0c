name: Set up pgrig
description: Installs pgrig, and keeps its Postgres and your extension's builds between runs.

inputs:
  pg:
    description: What the job passes to --pg. Each value gets a cache of its own.
    default: ""
  pgtap:
    description: With "true", also install pgTAP with apt.
    default: "false"
  python-version:
    description: The Python to install pgrig in.
    default: "3.12"
  source:
    description: pgrig's address, as git+https://HOST/PATH@COMMIT. The default is the repository that has this action.
    default: ""

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v5
      with:
        python-version: ${{ inputs.python-version }}

    # Never by its bare name: pgrig is not on PyPI, where a package of that name would be someone else's.
    - name: Install pgrig
      shell: bash
      env:
        SOURCE: ${{ inputs.source }}
      run: |
        if [ -n "$SOURCE" ]; then
          python -m pip install --quiet "pgrig @ $SOURCE"
        elif [ -d "$GITHUB_ACTION_PATH/lib/pgrig" ]; then
          python -m pip install --quiet "$GITHUB_ACTION_PATH"
        else
          echo "::error::Give the pgrig action a source in the workflow: git+https://HOST/PATH@COMMIT"
          exit 2
        fi

    - name: Install pgTAP
      if: inputs.pgtap == 'true'
      shell: bash
      run: |
        as_root=()
        [ "$(id -u)" = 0 ] || as_root=(sudo)
        "${as_root[@]}" apt-get update -qq
        "${as_root[@]}" apt-get install -y -qq --no-install-recommends pgtap

    # A cache is saved once for each key. So the key has all that decides which servers the job will need.
    - name: Choose the cache
      id: cache
      shell: bash
      env:
        PG: ${{ inputs.pg }}
      run: |
        folder="$RUNNER_TEMP/pgrig"
        digest=$(python -P -c 'import sys; from pgrig.cache import key; from pgrig.postgres.fetch import PINNED; print(key(PINNED, sys.argv))' \
          "$PG" "$GITHUB_WORKFLOW" "$GITHUB_JOB" "${ImageOS:-}")
        printf '%s\n' "PGRIG_CACHE=$folder" "PGRIG_PINNED=${PGRIG_PINNED-1}" >>"$GITHUB_ENV"
        printf '%s\n' "folder=$folder" "key=$RUNNER_OS-$RUNNER_ARCH-$digest" >>"$GITHUB_OUTPUT"

    - name: Cache Postgres
      uses: actions/cache@v4
      with:
        key: pgrig-postgres-${{ steps.cache.outputs.key }}
        path: |
          ${{ steps.cache.outputs.folder }}/postgres
          ${{ steps.cache.outputs.folder }}/checked

    # It leaves out downloads, copies of installations and data directories, which are large and quick to make.
    - name: Cache builds
      uses: actions/cache@v4
      with:
        key: pgrig-builds-${{ steps.cache.outputs.key }}-${{ github.sha }}
        restore-keys: pgrig-builds-${{ steps.cache.outputs.key }}-
        path: |
          ${{ steps.cache.outputs.folder }}/*
          !${{ steps.cache.outputs.folder }}/postgres
          !${{ steps.cache.outputs.folder }}/checked
          !${{ steps.cache.outputs.folder }}/packages
          !${{ steps.cache.outputs.folder }}/prefixes
          !${{ steps.cache.outputs.folder }}/stages
          !${{ steps.cache.outputs.folder }}/initdb
          !${{ steps.cache.outputs.folder }}/templates
          !${{ steps.cache.outputs.folder }}/clusters
