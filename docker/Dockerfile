# Any Debian or Ubuntu image with `postgres` on its PATH and Python 3.11 or later in its packages.
ARG BASE_IMAGE=postgres:18
FROM ${BASE_IMAGE}

USER root
RUN apt-get update \
    && apt-get install -y --no-install-recommends git make python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*

# Only the dependencies are baked in. pgrig's own code comes with the repository, mounted at /repo.
WORKDIR /repo
COPY pyproject.toml ./
RUN mkdir -p lib/pgrig && touch lib/pgrig/__init__.py README.md LICENSE \
    && python3 -m venv /opt/pgrig && /opt/pgrig/bin/pip install --no-cache-dir --editable '.[dev]'

# With the host's user id, what a run writes into the repository belongs to its owner.
ARG USER_ID=1000
RUN useradd --create-home --non-unique --uid "${USER_ID}" runner \
    && install --directory --owner runner /var/cache/pgrig
USER runner
ENV PATH=/opt/pgrig/bin:$PATH PGRIG_CACHE=/var/cache/pgrig

ENTRYPOINT ["/repo/docker/entrypoint.sh"]
