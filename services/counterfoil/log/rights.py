"""The least that each kind of Kafka user must be allowed."""

import shlex
from typing import NamedTuple

from aiokafka.errors import for_code
from aiokafka.protocol.admin import CreateAclsRequest

from counterfoil.errors import SetupError
from counterfoil.log.admin import administering
from counterfoil.log.kafka import Cluster

# Each service checks at start that all four topics exist, and that the events topic cannot forget. A ledger checks all.
SERVICE = {"events": "Read DescribeConfigs", "commands": "Describe", "outcomes": "Describe", "replies": "Describe"}
TOPIC_RIGHTS = {
    "ledger": {
        "events": "Create Read Write DescribeConfigs",
        "commands": "Create Read Write DescribeConfigs",
        "outcomes": "Create Describe DescribeConfigs",
        "replies": "Create Write DescribeConfigs",
    },
    "gateway": SERVICE | {"events": "Read Write DescribeConfigs", "commands": "Write", "replies": "Read"},
    "request": SERVICE,
    "confirmation": SERVICE,
    "reconciliation": SERVICE,
    "outcomes": SERVICE | {"outcomes": "Write"},
    "notary": SERVICE,
    "agent": {"commands": "Write"},
    "auditor": {"events": "Read"},
    "subscriber": {"outcomes": "Read"},
}
CODES = {"topic": 2, "group": 3, "Read": 3, "Write": 4, "Create": 5, "Describe": 8, "DescribeConfigs": 10}
LITERAL = ALLOW = 3


class Acl(NamedTuple):
    role: str
    principal: str
    resource: str
    name: str
    operations: list[str]

    @property
    def arguments(self) -> str:
        """For kafka-acls."""
        operations = [word for operation in self.operations for word in ("--operation", operation)]
        return shlex.join(["--add", "--allow-principal", self.principal, *operations, f"--{self.resource}", self.name])


def least(role: str, prefix: str, user: str, group: str) -> list[Acl]:
    """`group` is for a subscriber."""
    rights = [("topic", f"{prefix}.{topic}", operations.split()) for topic, operations in TOPIC_RIGHTS[role].items()]
    if joins := {"ledger": f"{prefix}.ledgers", "subscriber": group}.get(role):
        rights.append(("group", joins, ["Read"]))
    return [Acl(role, f"User:{user}", *right) for right in rights]


async def grant(cluster: Cluster, acls: list[Acl]) -> None:
    """It only adds, and adding twice changes nothing."""
    async with administering(cluster) as admin:
        for acl in acls:
            for operation in acl.operations:
                request = CreateAclsRequest(
                    CODES[acl.resource], acl.name, LITERAL, acl.principal, "*", CODES[operation], ALLOW
                )
                ((code, _),) = (await admin._send_request(request)).creation_responses
                if code:
                    raise SetupError(
                        f"Kafka would not add an ACL ({for_code(code).__name__}). That takes a broker with an "
                        "authorizer, and a COUNTERFOIL_KAFKA_USERNAME who may alter the cluster."
                    )
