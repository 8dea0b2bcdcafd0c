from pgrig.cli.tasks import collection
from tools.check import check
from tools.conformance.tasks import vendor_task
from tools.docker.tasks import docker
from tools.speed.tasks import speed

namespace = collection()
namespace.add_task(check)
namespace.add_task(speed)
namespace.add_task(vendor_task)
namespace.add_collection(docker)
