"""JSON records written by Confluent's JSON Schema serializer, some with Connect's logical types."""

import datetime
import json
from collections.abc import Iterator
from typing import Any

from avro_cases import EPOCH, FIRST, LAST, TEXTS, Kinds, spell_moment, spell_object
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
)
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

DAY = json.dumps({"type": "integer", "title": "org.apache.kafka.connect.data.Date"})
SALE = json.dumps({
    "title": "Sale",
    "type": "object",
    "properties": {
        "id": {"type": "integer"},
        "note": {"type": ["string", "null"]},
        "at": {"oneOf": [{"type": "null"}, {"type": "integer", "title": "org.apache.kafka.connect.data.Timestamp"}]},
        "days": {"type": "array", "items": {"$ref": "day.json"}},
    },
})


def cases(seed: int, count: int) -> Iterator[dict[str, Any]]:
    registry = SchemaRegistryClient.new_client({"url": "mock://"})
    registry.register_schema("day", Schema(DAY, "JSON"))
    serialize = JSONSerializer(Schema(SALE, "JSON", [SchemaReference("day.json", "day", 1)]), registry)
    kinds = Kinds(seed)
    for number in range(count):
        sale = {
            "id": kinds.between(-(2**63), 2**63 - 1),
            "note": kinds.random.choice([None, *TEXTS]),
            "at": kinds.random.choice([None, kinds.between(FIRST * 1000, LAST * 1000)]),
            "days": [kinds.between(FIRST // 86_400, LAST // 86_400) for _ in range(kinds.random.randrange(3))],
            "undeclared": {"at": number},
        }
        value = serialize(sale, SerializationContext("t", MessageField.VALUE))
        read = json.loads(value[5:])
        fields = {name: json.dumps(field) for name, field in read.items()}
        fields["days"] = json.dumps([(EPOCH + datetime.timedelta(days=day)).date().isoformat() for day in read["days"]])
        if read["at"] is not None:
            fields["at"] = spell_moment(EPOCH + datetime.timedelta(milliseconds=read["at"]), "milliseconds", "Z")
        yield {
            "about": f"random {number}",
            "format": "json-schema",
            "schema": SALE,
            "references": [["day.json", DAY]],
            "value": value.hex(),
            "expect": spell_object(fields),
        }
