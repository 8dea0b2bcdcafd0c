from pgrig.cli.tasks import collection
from tools.check import check
from tools.conformance.tasks import vendor_task

namespace = collection()
namespace.add_task(check)
namespace.add_task(vendor_task)
