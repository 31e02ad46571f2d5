import enum
import json

import pulsar
import pytest
from google.protobuf.duration_pb2 import Duration
from google.protobuf.type_pb2 import Type
from pulsar.schema import (
    Array,
    AvroSchema,
    CustomEnum,
    Integer,
    JsonSchema,
    Long,
    Map,
    ProtobufNativeSchema,
    Record,
    String,
    StringSchema,
)

from harness import eventually, path_of, receive

EARLIEST = {"initial_position": pulsar.InitialPosition.Earliest}


def record(*fields, name="Order", **more):
    return {"type": "record", "name": name, "fields": list(fields), **more}


def field(name, type="int", **more):
    return {"name": name, "type": type, **more}


def avro(*fields):
    return AvroSchema(None, record(*fields))


def upload(definition, type="AVRO", **properties):
    return {"type": type, "schema": json.dumps(definition) if definition else "", "properties": properties}


def schemas_of(topic):
    return f"schemas/{topic.split('://')[1]}"


def ordinals(admin, topic):
    return [schema["version"] for schema in admin.get(f"{schemas_of(topic)}/schemas")["getSchemaResponses"]]


def status_of(admin, topic, body):
    return admin.request("POST", f"{schemas_of(topic)}/schema", body).status_code


def topic_under(admin, namespace, strategy):
    admin.put(f"namespaces/{namespace}/schemaCompatibilityStrategy", strategy)
    return f"persistent://{namespace}/orders"


ID = field("id")
NOTE = field("note", "string", default="none")
REQUIRED = field("count")


class Colour(enum.Enum):
    red = 1
    green = 2


class Address(Record):
    _avro_namespace = "shop.places"
    city = String()


class Customer(Record):
    _avro_namespace = "shop"
    name = String(required=True)
    age = Integer()
    colour = CustomEnum(Colour)
    home = Address()
    work = Address()
    visits = Array(Long())
    tags = Map(String())


@pytest.mark.parametrize("kind, type", [(AvroSchema, "AVRO"), (JsonSchema, "JSON")])
def test_a_record_arrives_as_it_was_sent(client, admin, topic, kind, type):
    sent = Customer(name="a", age=3, home=Address(city="x"), work=Address(city="y"), visits=[1], tags={"k": "v"})
    client.create_producer(topic, schema=kind(Customer)).send(sent)
    [message] = receive(client.subscribe(topic, "s", schema=kind(Customer), **EARLIEST), 1)
    assert (message.value().name, message.value().work.city, message.value().tags) == ("a", "y", {"k": "v"})
    assert len(message.schema_version()) == 8
    stored = admin.get(f"{schemas_of(topic)}/schema")
    assert (stored["version"], stored["type"], json.loads(stored["data"])) == (0, type, Customer.schema())


def test_a_consumer_decodes_each_message_by_the_schema_that_wrote_it(client, admin, topic):
    admin.put(f"{path_of(topic)}/partitions", 3)
    # The new field is first, so that decoding by any other schema goes wrong.
    client.create_producer(topic, schema=avro(ID)).send({"id": 1})
    client.create_producer(topic, schema=avro(NOTE, ID)).send({"note": "new", "id": 2})
    assert ordinals(admin, topic) == ordinals(admin, f"{topic}-partition-2") == [0, 1]

    def values(subscription, schema):
        messages = receive(client.subscribe(topic, subscription, schema=schema, **EARLIEST), 2)
        return sorted((message.value() for message in messages), key=lambda value: value["id"])

    assert values("old", avro(ID)) == [{"id": 1}, {"id": 2}]
    assert values("new", avro(NOTE, ID)) == [{"note": "none", "id": 1}, {"note": "new", "id": 2}]


def test_the_admin_api_finds_a_schema_by_the_version_in_a_message(client, admin, topic):
    client.create_producer(topic, schema=avro(ID))
    client.create_producer(topic, schema=avro(ID, NOTE)).send({"id": 1, "note": ""})
    [message] = receive(client.subscribe(topic, "s", **EARLIEST), 1)
    version = int.from_bytes(message.schema_version().encode(), "big", signed=True)
    assert admin.get(f"{schemas_of(topic)}/schema/{version}") == admin.get(f"{schemas_of(topic)}/schema/1")


def test_an_incompatible_producer_or_consumer_is_refused(client, admin, topic):
    client.create_producer(topic, schema=avro(ID))
    for schema in avro(ID, REQUIRED), avro(field("id", "string")), StringSchema():
        with pytest.raises(pulsar.IncompatibleSchema):
            client.create_producer(topic, schema=schema)
        with pytest.raises(pulsar.IncompatibleSchema):
            client.subscribe(topic, "s", schema=schema)
    # A consumer need only be able to read, and its schema is not stored.
    client.subscribe(topic, "s", schema=avro(field("id", "long")))
    assert ordinals(admin, topic) == [0]


def test_a_consumer_gives_the_first_schema_only_to_a_topic_that_is_not_in_use(client, admin, topic):
    client.subscribe(topic, "s", schema=StringSchema())
    assert admin.get(f"{schemas_of(topic)}/schema")["type"] == "STRING"

    client.create_producer(f"{topic}-produced")
    client.subscribe(f"{topic}-consumed", "bytes")
    stored = client.create_producer(f"{topic}-stored")
    stored.send(b"x")
    stored.close()
    for use in "produced", "consumed", "stored":
        with pytest.raises(pulsar.IncompatibleSchema):
            client.subscribe(f"{topic}-{use}", "s", schema=StringSchema())


def test_plain_bytes_pass_until_the_policy_enforces_the_schema(client, admin, namespace):
    topic = f"persistent://{namespace}/orders"
    client.create_producer(topic, schema=StringSchema()).send("typed")
    client.create_producer(topic).send(b"plain")
    admin.post(f"namespaces/{namespace}/schemaValidationEnforced", True)

    def is_refused():
        try:
            client.create_producer(topic).close()
        except pulsar.IncompatibleSchema:
            return
        assert False

    eventually(is_refused)
    assert [message.data() for message in receive(client.subscribe(topic, "s", **EARLIEST), 2)] == [b"typed", b"plain"]
    client.create_producer(f"{topic}-without-schema")


def test_without_auto_update_only_the_admin_api_adds_a_schema(client, admin, namespace):
    topic = f"persistent://{namespace}/orders"
    admin.post(f"namespaces/{namespace}/isAllowAutoUpdateSchema", False)
    for attach in client.create_producer, lambda topic, schema: client.subscribe(topic, "s", schema=schema):
        with pytest.raises(pulsar.IncompatibleSchema):
            attach(topic, schema=avro(ID))
    admin.post(f"{schemas_of(topic)}/schema", upload(record(ID)))
    client.create_producer(topic, schema=avro(ID))
    with pytest.raises(pulsar.IncompatibleSchema):
        client.create_producer(topic, schema=avro(ID, NOTE))


# Each history is allowed under every strategy but the last. The schema after it reads, or is read by, those named.
CHANGES = {
    "both": ([[ID]], [ID, NOTE]),
    "backward": ([[ID]], [field("id", "long")]),
    "forward": ([[ID]], [ID, REQUIRED]),
    "neither": ([[ID]], [field("id", "string")]),
    "both but cannot read the first": ([[ID], [ID, NOTE]], [ID, field("note", "string")]),
    "both but the first cannot read": ([[ID], [field("id", default=0)]], [NOTE]),
}
ALLOWED = {
    "ALWAYS_COMPATIBLE": set(CHANGES),
    "BACKWARD": set(CHANGES) - {"forward", "neither"},
    "BACKWARD_TRANSITIVE": {"both", "backward", "both but the first cannot read"},
    "FORWARD": set(CHANGES) - {"backward", "neither"},
    "FORWARD_TRANSITIVE": {"both", "forward", "both but cannot read the first"},
    "FULL": set(CHANGES) - {"backward", "forward", "neither"},
    "FULL_TRANSITIVE": {"both"},
}


@pytest.mark.parametrize("strategy", ALLOWED)
def test_a_strategy_allows_its_changes_and_no_others(admin, namespace, strategy):
    prefix = topic_under(admin, namespace, strategy)
    statuses = {}
    for index, (change, (history, after)) in enumerate(CHANGES.items()):
        for fields in history:
            admin.post(f"{schemas_of(prefix)}{index}/schema", upload(record(*fields)))
        statuses[change] = status_of(admin, f"{prefix}{index}", upload(record(*after)))
    assert statuses == {change: 200 if change in ALLOWED[strategy] else 409 for change in CHANGES}


def test_always_incompatible_allows_the_first_schema_alone(client, admin, namespace):
    topic = topic_under(admin, namespace, "ALWAYS_INCOMPATIBLE")
    for _ in range(2):
        client.create_producer(topic, schema=avro(ID))
    assert status_of(admin, topic, upload(record(ID, NOTE))) == 409


@pytest.mark.ours("Pulsar refuses every consumer with a schema under ALWAYS_INCOMPATIBLE")
def test_always_incompatible_takes_a_consumer_with_the_very_schema(client, admin, namespace):
    topic = topic_under(admin, namespace, "ALWAYS_INCOMPATIBLE")
    client.create_producer(topic, schema=avro(ID))
    client.subscribe(topic, "s", schema=avro(ID))
    with pytest.raises(pulsar.IncompatibleSchema):
        client.subscribe(topic, "other", schema=avro(ID, NOTE))


def test_always_compatible_allows_another_type(client, admin, namespace):
    topic = topic_under(admin, namespace, "ALWAYS_COMPATIBLE")
    for schema in avro(ID), StringSchema():
        client.create_producer(topic, schema=schema)
    assert ordinals(admin, topic) == [0, 1]


def test_avro_is_resolved_by_javas_rules(admin, namespace):
    prefix = topic_under(admin, namespace, "BACKWARD")

    def of(type):
        return record(field("x", type))

    def suit(*symbols, name="Suit"):
        return {"type": "enum", "name": name, "symbols": symbols}

    def digest(size, name="Digest"):
        return {"type": "fixed", "name": name, "size": size}

    def chain(*more):
        return record(field("next", ["null", "Order"]), *more)

    cases = {
        "a number widens": (of("long"), of("float"), True),
        "a number narrows": (of("long"), of("int"), False),
        "text as bytes": (of("string"), of("bytes"), True),
        "into a union": (of("int"), of(["null", "double"]), True),
        "out of a union": (of(["null", "int"]), of("int"), False),
        "a union is reordered": (of(["null", "int"]), of(["int", "null"]), True),
        "an item narrows": (of({"type": "array", "items": "long"}), of({"type": "array", "items": "int"}), False),
        "a symbol goes": (of(suit("A", "B")), of(suit("A")), True),
        "an enum is renamed": (of(suit("A")), of(suit("A", name="Other")), False),
        "an enum has an alias": (of(suit("A")), of(suit("A", name="Other") | {"aliases": ["Suit"]}), True),
        "an enum moves": (of(["null", suit("A", name="a.Suit")]), of(["null", suit("A", name="b.Suit")]), True),
        "an enum moves and grows": (of(["null", suit("A")]), of(["null", suit("A", "B", name="b.Suit")]), False),
        "a fixed grows": (of(digest(4)), of(digest(8)), False),
        "a record is renamed": (record(ID), record(ID, name="shop.Purchase"), True),
        "a branch is renamed": (of(["null", record(ID, name="A")]), of(["null", record(ID, name="B")]), True),
        "a field is renamed": (record(ID), record(field("key")), False),
        "a field has an alias": (record(ID), record(field("key", aliases=["id"])), True),
        "an alias in another record": (record(ID), record(field("key", aliases=["id"]), name="Other"), False),
        "a default is of a later branch": (record(ID), record(ID, field("x", ["null", "int"], default=1)), True),
        "a nullable field has no default": (record(ID), record(ID, field("x", ["null", "int"])), False),
        "a record holds itself": (chain(), chain(NOTE), True),
    }
    outcomes = {}
    for index, (case, (written, read, _)) in enumerate(cases.items()):
        admin.post(f"{schemas_of(prefix)}{index}/schema", upload(written))
        outcomes[case] = status_of(admin, f"{prefix}{index}", upload(read))
    assert outcomes == {case: 200 if is_readable else 409 for case, (_, _, is_readable) in cases.items()}


def test_schemas_that_differ_in_formatting_are_one_version(admin, topic):
    admin.post(f"{schemas_of(topic)}/schema", upload(record(ID, name="shop.Order")))
    spelled = """{"fields": [{"type": {"type": "int"}, "doc": "its key", "name": "id"}], /* and */
                  "namespace": "shop", "name": "Order", "type": "record"}"""
    assert admin.post(f"{schemas_of(topic)}/schema", {"type": "AVRO", "schema": spelled, "properties": {}}) == {
        "version": {"version": 0}
    }
    assert ordinals(admin, topic) == [0]


def test_native_protobuf_keeps_its_root_message(client, admin, topic):
    client.create_producer(topic, schema=ProtobufNativeSchema(Type)).send(Type(name="a"))
    [message] = receive(client.subscribe(topic, "s", schema=ProtobufNativeSchema(Type), **EARLIEST), 1)
    assert message.value() == Type(name="a")
    assert admin.get(f"{schemas_of(topic)}/schema")["type"] == "PROTOBUF_NATIVE"
    with pytest.raises(pulsar.IncompatibleSchema):
        client.create_producer(topic, schema=ProtobufNativeSchema(Duration))


@pytest.mark.parametrize("encoding", ["INLINE", "SEPARATED"])
def test_each_half_of_a_key_value_schema_is_checked(admin, topic, encoding):
    def pair(key, value, key_type="AVRO"):
        types = {"key.schema.type": key_type, "value.schema.type": "JSON", "kv.encoding.type": encoding}
        return upload({"key": key, "value": value}, "KEY_VALUE", **types)

    assert status_of(admin, topic, pair(record(ID), record(ID))) == 200
    assert status_of(admin, topic, pair(record(ID, REQUIRED), record(ID))) == 409
    assert status_of(admin, topic, pair(record(ID), record(ID, REQUIRED))) == 409
    assert status_of(admin, topic, pair("", record(ID), "STRING")) == 409
    assert status_of(admin, topic, pair(record(ID), record(ID, NOTE))) == 200
    stored = admin.get(f"{schemas_of(topic)}/schema")
    assert json.loads(stored["data"]) == {"key": record(ID), "value": record(ID, NOTE)}
    assert stored["properties"]["kv.encoding.type"] == encoding


def test_an_invalid_schema_is_refused(admin, topic):
    invalid = [
        {"type": "AVRO", "schema": "{", "properties": {}},
        upload(record(field("x", "Missing"))),
        upload(record(ID, ID)),
        upload(["null", "int"]),
        upload({"type": "object", "properties": {}}, "JSON"),
        upload(record(ID), "INT32"),
        upload({"fileDescriptorSet": ""}, "PROTOBUF_NATIVE"),
    ]
    assert [status_of(admin, topic, body) for body in invalid] == [422] * len(invalid)
    assert admin.request("GET", f"{schemas_of(topic)}/schema").status_code == 404


def test_the_admin_api_tests_finds_and_deletes_schemas(admin, topic):
    path = schemas_of(topic)
    first, second, other = upload(record(ID), owner="sales"), upload(record(ID, NOTE)), upload(None, "INT64")
    admin.post(f"{path}/schema", first)
    tested = admin.request("POST", f"{path}/compatibility", second)
    assert (tested.status_code, tested.json()) == (202, {"compatibility": True, "schemaCompatibilityStrategy": "FULL"})
    assert not admin.request("POST", f"{path}/compatibility", other).ok
    assert admin.post(f"{path}/version", second) == {"version": -1}
    admin.post(f"{path}/schema", second)
    assert admin.post(f"{path}/version", second) == {"version": 1}
    assert admin.get(f"{path}/schema/0")["properties"] == {"owner": "sales"}
    assert admin.request("GET", f"{path}/schema/2").status_code == 404
    metadata = admin.get(f"{path}/metadata")
    assert (metadata["info"]["version"], [entry["version"] for entry in metadata["index"]]) == (1, [0, 1])

    assert admin.call("DELETE", f"{path}/schema") == {"version": 2}
    assert [admin.request("GET", f"{path}/schema{one}").status_code for one in ("", "/0")] == [404, 404]
    admin.post(f"{path}/schema", other)
    assert ordinals(admin, topic) == [3]
    assert admin.call("DELETE", f"{path}/schema?force=true") == {"version": -1}
    admin.post(f"{path}/schema", first)
    assert ordinals(admin, topic) == [0]


@pytest.mark.parametrize("suffix", ["", "/partitions"])
def test_schemas_go_with_their_topic(client, admin, topic, suffix):
    admin.put(path_of(topic) + suffix, 2 if suffix else None)
    client.create_producer(topic, schema=avro(ID)).close()
    admin.call("DELETE", path_of(topic) + suffix)
    client.create_producer(topic, schema=StringSchema())
    assert [admin.get(f"{schemas_of(topic)}/schema")[key] for key in ("version", "type")] == [0, "STRING"]


def test_a_non_persistent_topic_has_schemas_too(client, admin, topic):
    topic = f"non-{topic}"
    consumer = client.subscribe(topic, "s", schema=avro(ID))
    producer = client.create_producer(topic, schema=avro(NOTE, ID))
    with pytest.raises(pulsar.IncompatibleSchema):
        client.create_producer(topic, schema=StringSchema())

    # The broker drops what is sent before it has the consumer's permits.
    def has_permits():
        assert admin.stats(topic)["subscriptions"]["s"]["consumers"][0]["availablePermits"] > 0

    eventually(has_permits)
    producer.send({"note": "new", "id": 1})
    assert receive(consumer, 1)[0].value() == {"id": 1}
