from pgrig.cli.tasks import add_tasks, collection
from tools.check import check
from tools.conformance.tasks import vendor_task
from tools.docker.tasks import docker
from tools.speed.tasks import speed

namespace = collection()
add_tasks(namespace, [check, speed, vendor_task, *docker])
