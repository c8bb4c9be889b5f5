"""Logins and permissions on the broker, and what a gateway says of its receiver `spark`."""

from aiokafka.protocol.admin import CreateAclsRequest, DescribeAclsRequest

from tests.integration.kafka_broker import PASSWORD, USER
from tests.support.waiting import until

# Kafka's codes for the parts of an ACL.
TOPIC, GROUP, PREFIXED, ALLOW = 2, 3, 4, 3
READ, WRITE = 3, 4


def login(mechanism, password=PASSWORD):
    return {"mechanism": mechanism, "username": USER, "password": password}


async def allow(topic, kind, operation):
    acl = (kind, topic.name, PREFIXED, f"User:{USER}", "*", operation, ALLOW)
    async with topic.admin() as admin:
        await admin._send_request(CreateAclsRequest(*acl))

        async def is_in_force():
            return (await admin._send_request(DescribeAclsRequest(*acl))).resources

        await until(is_in_force)


async def status_of(running):
    async with running.session.get(f"{running.admin_url}/api/status") as response:
        return await response.json()


async def becomes(running, **expected):
    async def matches():
        status = (await status_of(running))["receivers"].get("spark", {})
        return status if expected.items() <= status.items() else None

    return await until(matches, what=f"the receiver to show {expected}")
