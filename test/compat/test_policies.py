"""The policies' admin paths. What each policy does is tested with its feature."""

import uuid

import pytest
from harness import eventually, path_of

RETENTION = {"retentionTimeInMinutes": 10, "retentionSizeInMB": 20}
FOR_EVER = {"retentionTimeInMinutes": -1, "retentionSizeInMB": -1}
DELAYS = {"active": True, "tickTime": 500, "maxDeliveryDelayInMillis": 60_000}
SIZE_QUOTA = {"limitSize": 4096, "limitTime": -1, "policy": "producer_exception"}
AGE_QUOTA = {"limitSize": -1, "limitTime": 30, "policy": "consumer_backlog_eviction"}

# The namespace's method and path, its field, the topic's method and path, and a value for each.
INHERITED = [
    ("POST retention", "retention_policies", "POST retention", RETENTION, FOR_EVER),
    ("POST messageTTL", "message_ttl_in_seconds", "POST messageTTL", 60, 0),
    ("POST deduplication", "deduplicationEnabled", "POST deduplicationEnabled", True, False),
    ("PUT compactionThreshold", "compaction_threshold", "POST compactionThreshold", 1 << 20, 5 << 30),
    ("POST delayedDelivery", "delayed_delivery_policies", "POST delayedDelivery", DELAYS, DELAYS | {"active": False}),
    (
        "POST maxUnackedMessagesPerConsumer",
        "max_unacked_messages_per_consumer",
        "POST maxUnackedMessagesOnConsumer",
        10,
        0,
    ),
    (
        "POST maxUnackedMessagesPerSubscription",
        "max_unacked_messages_per_subscription",
        "POST maxUnackedMessagesOnSubscription",
        10,
        20,
    ),
    (
        "PUT schemaCompatibilityStrategy",
        "schema_compatibility_strategy",
        "PUT schemaCompatibilityStrategy",
        "BACKWARD",
        "FULL_TRANSITIVE",
    ),
]


@pytest.fixture
def paths(admin, namespace):
    """A namespace's path, and that of a topic in it."""
    admin.put(f"persistent/{namespace}/t")
    return f"namespaces/{namespace}", f"persistent/{namespace}/t"


def write(admin, holder, call, value):
    method, name = call.split()
    if holder.startswith("persistent/") and name == "messageTTL":
        return admin.request(method, f"{holder}/{name}?messageTTL={value}")
    return admin.request(method, f"{holder}/{name}", value)


def assert_unset(admin, path):
    response = admin.request("GET", path)
    assert (response.status_code, response.content) == (200, b"")


def await_answer(admin, path, expected):
    def answers():
        assert admin.get(path) == expected

    eventually(answers)


@pytest.mark.parametrize("policy", INHERITED, ids=lambda policy: policy[1])
def test_a_topic_follows_its_namespace_unless_it_has_a_policy_of_its_own(admin, paths, policy):
    namespace_call, field, topic_call, shared, own = policy
    namespace, topic = paths
    path = f"{topic}/{topic_call.split()[1]}"
    assert write(admin, namespace, namespace_call, shared).status_code == 204
    assert admin.get(f"{namespace}/{namespace_call.split()[1]}") == shared
    assert admin.get(namespace)[field] == shared
    assert_unset(admin, path)
    assert admin.get(f"{path}?applied=true") == shared

    assert write(admin, topic, topic_call, own).status_code == 204
    await_answer(admin, path, own)
    assert admin.get(f"{path}?applied=true") == own

    admin.call("DELETE", path)
    await_answer(admin, f"{path}?applied=true", shared)


@pytest.mark.parametrize(
    "call, value, default",
    [
        ("POST messageTTL", 5, 0),
        ("POST deduplication", True, False),
        ("PUT compactionThreshold", 5, 0),
        ("POST delayedDelivery", DELAYS, {"active": True, "tickTime": 1000, "maxDeliveryDelayInMillis": 0}),
        ("POST maxUnackedMessagesPerConsumer", 5, 50_000),
        ("POST maxUnackedMessagesPerSubscription", 5, 200_000),
    ],
)
def test_a_policy_that_is_taken_off_a_namespace_leaves_the_default(admin, paths, call, value, default):
    namespace, topic = paths
    [topic_call] = [policy[2] for policy in INHERITED if policy[0] == call]
    assert write(admin, namespace, call, value).status_code == 204
    admin.call("DELETE", f"{namespace}/{call.split()[1]}")
    assert_unset(admin, f"{namespace}/{call.split()[1]}")
    assert admin.get(f"{topic}/{topic_call.split()[1]}?applied=true") == default


@pytest.mark.parametrize(
    "call, field, unset, value",
    [
        ("POST encryptionRequired", "encryption_required", False, True),
        ("POST schemaValidationEnforced", "schema_validation_enforced", False, True),
        ("POST isAllowAutoUpdateSchema", "is_allow_auto_update_schema", True, False),
        ("PUT schemaCompatibilityStrategy", "schema_compatibility_strategy", "UNDEFINED", "FORWARD"),
        ("PUT schemaAutoUpdateCompatibilityStrategy", "schema_auto_update_compatibility_strategy", None, "Backward"),
    ],
)
def test_a_namespace_has_its_schema_and_encryption_policies(admin, namespace, call, field, unset, value):
    namespace = f"namespaces/{namespace}"
    assert admin.get(f"{namespace}/{call.split()[1]}") == unset
    assert write(admin, namespace, call, value).status_code == 204
    assert admin.get(f"{namespace}/{call.split()[1]}") == value
    assert admin.get(namespace)[field] == value


def test_a_topic_enforces_schemas_by_a_policy_of_its_own(admin, paths):
    path = f"{paths[1]}/schemaValidationEnforced"
    assert admin.get(f"{path}?applied=true") is False
    admin.post(path, True)
    await_answer(admin, path, True)


def test_the_older_schema_strategy_counts_until_the_newer_is_set(admin, paths):
    namespace, topic = paths
    applied = f"{topic}/schemaCompatibilityStrategy?applied=true"
    assert admin.get(applied) == "FULL"
    admin.put(f"{namespace}/schemaAutoUpdateCompatibilityStrategy", "AutoUpdateDisabled")
    assert admin.get(applied) == "ALWAYS_INCOMPATIBLE"
    admin.put(f"{namespace}/schemaCompatibilityStrategy", "FORWARD")
    admin.put(f"{namespace}/schemaAutoUpdateCompatibilityStrategy", "Backward")
    assert admin.get(applied) == "FORWARD"


@pytest.mark.parametrize("level", [0, 1], ids=["namespace", "topic"])
def test_the_two_backlog_quotas_are_set_and_removed_apart(admin, paths, level):
    holder = paths[level]
    by_age = {"message_age": AGE_QUOTA | {"limit": -1}}
    assert admin.get(f"{holder}/backlogQuotaMap") == {}
    admin.post(f"{holder}/backlogQuota", SIZE_QUOTA)
    admin.post(f"{holder}/backlogQuota?backlogQuotaType=message_age", AGE_QUOTA)
    await_answer(admin, f"{holder}/backlogQuotaMap", by_age | {"destination_storage": SIZE_QUOTA | {"limit": 4096}})
    admin.call("DELETE", f"{holder}/backlogQuota?backlogQuotaType=destination_storage")
    await_answer(admin, f"{holder}/backlogQuotaMap", by_age)
    assert admin.get(f"{paths[1]}/backlogQuotaMap?applied=true")["message_age"] == by_age["message_age"]


@pytest.mark.parametrize("level", [0, 1], ids=["namespace", "topic"])
def test_a_backlog_quota_must_be_below_retention(admin, paths, level):
    holder = paths[level]
    admin.post(f"{holder}/retention", RETENTION)
    await_answer(admin, f"{holder}/retention", RETENTION)
    assert admin.request("POST", f"{holder}/backlogQuota", SIZE_QUOTA | {"limitSize": 20 << 20}).status_code == 412
    admin.post(f"{holder}/backlogQuota", SIZE_QUOTA | {"limitSize": 19 << 20})
    assert admin.request("POST", f"{holder}/retention", RETENTION | {"retentionSizeInMB": 19}).status_code == 412


def test_a_bad_value_is_refused(admin, paths):
    namespace, topic = paths
    refusals = [
        (namespace, "POST retention", RETENTION | {"retentionSizeInMB": 0}, 400),
        (namespace, "POST retention", RETENTION | {"retentionTimeInMinutes": -2}, 400),
        (topic, "POST retention", RETENTION | {"retentionTimeInMinutes": 0}, 400),
        (namespace, "POST messageTTL", -1, 412),
        (topic, "POST messageTTL", -1, 412),
        (namespace, "PUT compactionThreshold", -1, 412),
        (namespace, "POST maxUnackedMessagesPerConsumer", -1, 412),
        (namespace, "POST maxUnackedMessagesPerSubscription", -1, 412),
        (topic, "POST maxUnackedMessagesOnConsumer", -1, 412),
        (topic, "POST maxUnackedMessagesOnSubscription", -1, 412),
        (namespace, "POST messageTTL", "soon", 400),
        (namespace, "POST backlogQuota", SIZE_QUOTA | {"policy": "shrug"}, 400),
        (f"{namespace}-missing", "POST messageTTL", 5, 404),
        (f"{topic}-missing", "POST messageTTL", 5, 404),
    ]
    answers = [(request, write(admin, *request).status_code, status) for *request, status in refusals]
    wrong = [f"{request}: {actual}" for request, actual, status in answers if actual != status]
    assert not wrong, "\n".join(wrong)


@pytest.mark.ours("Pulsar answers 204")
def test_an_unknown_compatibility_strategy_is_refused(admin, namespace):
    assert admin.request("PUT", f"namespaces/{namespace}/schemaCompatibilityStrategy", "SIDEWAYS").status_code == 400


def test_a_partition_has_no_policies_of_its_own(admin, topic):
    admin.put(f"{path_of(topic)}/partitions", 2)
    admin.post(f"{path_of(topic)}/retention", RETENTION)
    await_answer(admin, f"{path_of(topic)}/retention", RETENTION)
    assert admin.request("POST", f"{path_of(topic)}-partition-0/retention", RETENTION).status_code == 412


@pytest.mark.parametrize("suffix, body", [("", None), ("/partitions", 2)], ids=["plain", "partitioned"])
def test_a_namesake_of_a_deleted_topic_has_none_of_its_policies(admin, topic, suffix, body):
    path = path_of(topic)
    admin.put(path + suffix, body)
    admin.post(f"{path}/retention", RETENTION)
    await_answer(admin, f"{path}/retention", RETENTION)
    admin.call("DELETE", path + suffix)
    admin.put(path + suffix, body)
    await_answer(admin, f"{path}/retention", None)


def test_a_namespace_is_created_with_policies(admin):
    policies = {field: value for _, field, _, value, _ in INHERITED} | {
        "backlog_quota_map": {"destination_storage": SIZE_QUOTA | {"limit": 4096}},
        "encryption_required": True,
        "is_allow_auto_update_schema": False,
    }
    path = f"namespaces/public/{uuid.uuid4().hex}"
    admin.put(path, policies | {"replication_clusters": ["east"]})
    stored = admin.get(path)
    assert {field: stored[field] for field in policies} == policies
