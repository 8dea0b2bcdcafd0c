from pgrig.cli.tasks import collection

namespace = collection()
