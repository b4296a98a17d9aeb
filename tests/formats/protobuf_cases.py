"""Protobuf records written by Confluent's serializer, and what Google's library reads back from them."""

import base64
import datetime
import decimal
import json
import random
import sys
import tempfile
from collections.abc import Iterator
from importlib import import_module, resources
from pathlib import Path
from typing import Any

from avro_cases import FIRST, LAST, TEXTS, Kinds, spell_bytes, spell_float, spell_object
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.descriptor import FieldDescriptor
from grpc_tools import protoc

SHARED = """syntax = "proto3"; package shop;
enum Size { SIZE_UNKNOWN = 0; SMALL = 1; LARGE = 5; }
message Line { string sku = 1; sint32 count = 2; Size size = 3; }
"""
ORDER = """syntax = "proto3"; package shop;
import "shared.proto";
import "google/protobuf/duration.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
message Scalars {
  bool a = 1; int32 b = 2; int64 c = 3; uint32 d = 4; uint64 e = 5; sint32 f = 6; sint64 g = 7; fixed32 h = 8;
  fixed64 i = 9; sfixed32 j = 10; sfixed64 k = 11; float l = 12; double m = 13; string n = 14; bytes o = 300;
}
message Order {
  message Note { optional string text = 2; repeated Note replies = 1; }
  Scalars scalars = 1;
  repeated Line lines = 2;
  repeated int64 packed = 3;
  repeated double unpacked = 4 [packed = false];
  map<string, Line> by_name = 5;
  map<sint32, string> by_number = 6;
  oneof payment { string card = 7; Line voucher = 8; Size size = 9; }
  optional int32 maybe = 10;
  google.protobuf.Timestamp at = 11;
  google.protobuf.Duration took = 12;
  google.protobuf.Int64Value wrapped = 13;
  Note note = 14;
}
"""
RANGES = {
    FieldDescriptor.CPPTYPE_INT32: (-(2**31), 2**31 - 1),
    FieldDescriptor.CPPTYPE_INT64: (-(2**63), 2**63 - 1),
    FieldDescriptor.CPPTYPE_UINT32: (0, 2**32 - 1),
    FieldDescriptor.CPPTYPE_UINT64: (0, 2**64 - 1),
}


def compile_order() -> Any:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "shared.proto").write_text(SHARED)
        Path(folder, "order.proto").write_text(ORDER)
        paths = [f"-I{folder}", f"-I{resources.files('grpc_tools') / '_proto'}", f"--python_out={folder}"]
        if protoc.main(["protoc", *paths, "shared.proto", "order.proto"]) != 0:
            raise SystemExit("protoc refused the schemas")
        sys.path.insert(0, folder)
        return import_module("order_pb2")


def is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


class Filler:
    def __init__(self, seed: int) -> None:
        self.kinds = Kinds(seed)
        self.random: random.Random = self.kinds.random

    def scalar(self, field: Any) -> Any:
        if field.cpp_type in RANGES:
            return self.kinds.between(*RANGES[field.cpp_type])
        return {
            field.TYPE_BOOL: self.random.random() < 0.5,
            field.TYPE_FLOAT: self.kinds.number("f"),
            field.TYPE_DOUBLE: self.kinds.number("d"),
            field.TYPE_STRING: self.random.choice(TEXTS),
            field.TYPE_BYTES: self.random.randbytes(self.random.randrange(6)),
            field.TYPE_ENUM: self.random.choice([0, 1, 5, 99]),
        }[field.type]

    def fill(self, message: Any, depth: int) -> None:
        message.SetInParent()
        if message.DESCRIPTOR.full_name in ("google.protobuf.Timestamp", "google.protobuf.Duration"):
            message.seconds, message.nanos = self.kinds.between(FIRST, LAST), self.kinds.between(0, 10**9 - 1)
            if message.DESCRIPTOR.name == "Duration" and message.seconds < 0:
                message.nanos *= -1
            return
        for field in message.DESCRIPTOR.fields:
            if depth == 0 or self.random.random() < 0.2:
                continue
            for _ in range(self.random.randrange(4) if field.is_repeated else 1):
                self.add(message, field, depth - 1)

    def add(self, message: Any, field: Any, depth: int) -> None:
        held = getattr(message, field.name)
        if is_map(field):
            key, value = field.message_type.fields
            if value.message_type:
                self.fill(held[self.scalar(key)], depth)
            else:
                held[self.scalar(key)] = self.scalar(value)
        elif field.message_type:
            self.fill(held.add() if field.is_repeated else held, depth)
        elif field.is_repeated:
            held.append(self.scalar(field))
        else:
            setattr(message, field.name, self.scalar(field))


def spell_value(field: Any, value: Any) -> str:
    match field.type:
        case FieldDescriptor.TYPE_MESSAGE:
            return spell_message(value)
        case FieldDescriptor.TYPE_ENUM:
            known = field.enum_type.values_by_number.get(value)
            return json.dumps(known.name if known else str(value))
        case FieldDescriptor.TYPE_FLOAT | FieldDescriptor.TYPE_DOUBLE:
            return spell_float(value, "f" if field.type == field.TYPE_FLOAT else "d")
        case FieldDescriptor.TYPE_BYTES:
            return spell_bytes(value)
    return json.dumps(value)


def spell_field(message: Any, field: Any) -> str:
    held = getattr(message, field.name)
    if is_map(field):
        key, value = field.message_type.fields
        entries = {name: spell_value(value, held[name]) for name in sorted(held)}
        if key.type == key.TYPE_STRING:
            return spell_object(entries)
        return "[" + ",".join(f"[{name},{text}]" for name, text in entries.items()) + "]"
    if field.is_repeated:
        return "[" + ",".join(spell_value(field, item) for item in held) + "]"
    return "null" if field.has_presence and not message.HasField(field.name) else spell_value(field, held)


def spell_message(message: Any) -> str:
    declared = message.DESCRIPTOR
    match declared.full_name.removeprefix("google.protobuf."):
        case "Timestamp":
            second = datetime.datetime.fromtimestamp(message.seconds, datetime.UTC).replace(tzinfo=None)
            return f'"{second.isoformat()}.{message.nanos:09}Z"'
        case "Duration":
            return str(decimal.Decimal(message.seconds * 10**9 + message.nanos).scaleb(-9))
        case "Int64Value":
            return str(message.value)
    fields = {field.name: spell_field(message, field) for field in declared.fields}
    for index, oneof in enumerate(declared.oneofs):
        # Proto3 spells `optional` as a oneof whose name starts like this.
        if not oneof.name.startswith("_"):
            choices = spell_object({field.name: fields.pop(field.name) for field in oneof.fields})
            fields[f"{oneof.name}_{index}"] = choices if message.WhichOneof(oneof.name) else "null"
    return spell_object(fields)


def case(about: str, message: Any, as_text: bool) -> dict[str, Any]:
    """A registry gives a schema as text, and the serializer registers it as a descriptor in base64."""
    kind = type(message)
    serialize = ProtobufSerializer(kind, SchemaRegistryClient.new_client({"url": "mock://"}))
    value = serialize(message, SerializationContext("t", MessageField.VALUE))
    read = kind.FromString(value[len(value) - message.ByteSize() :])
    file = kind.DESCRIPTOR.file
    schema, shared = (base64.b64encode(it.serialized_pb).decode() for it in (file, file.dependencies[0]))
    return {
        "about": about,
        "format": "protobuf",
        "schema": ORDER if as_text else schema,
        "references": [["shared.proto", SHARED if as_text else shared]],
        "value": value.hex(),
        "expect": spell_message(read),
    }


def cases(seed: int, count: int) -> Iterator[dict[str, Any]]:
    module, filler = compile_order(), Filler(seed)
    yield case("nothing set", module.Order(), as_text=True)
    for number in range(count):
        message = [module.Order, module.Scalars, module.Order, module.Order.Note, module.Order][number % 5]()
        filler.fill(message, 4)
        yield case(f"random {message.DESCRIPTOR.name} {number}", message, as_text=number % 2 == 0)
