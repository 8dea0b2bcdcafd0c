"""A cluster for a test to do with as it likes: to stop, or to stand for an external server."""

from contextlib import contextmanager

from pgrig.extension.stage import stage
from pgrig.postgres.cluster import Cluster
from pgrig.servers.template import set_up


@contextmanager
def new_cluster(build):
    with Cluster(build.installation, stage(build), superuser=build.superuser) as cluster:
        set_up(cluster, build)
        yield cluster
