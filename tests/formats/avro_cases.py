"""Avro records written by Confluent's serializer, and what fastavro reads back from them."""

import base64
import datetime
import decimal
import io
import json
import math
import random
import struct
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import fastavro
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
FIRST, LAST = -62_135_596_800, 253_402_300_799
TEXTS = ["", "plain", 'a "quoted" \\ line\n', "größe \x00\x7f", "😀", "{}"]


@dataclass
class Kind:
    schema: Any
    make: Callable[[], Any]
    # From what fastavro read to the JSON that sinkd must write.
    spell: Callable[[Any], str] = json.dumps


def spell_bytes(value: bytes) -> str:
    return json.dumps(base64.b64encode(value).decode())


def spell_float(value: float, form: str) -> str:
    if not math.isfinite(value):
        return '"NaN"' if math.isnan(value) else '"Inf"' if value > 0 else '"-Inf"'
    if form == "d":
        return repr(value)
    spellings = (f"{value:.{digits}g}" for digits in range(1, 10))
    return next(text for text in spellings if struct.pack(form, float(text)) == struct.pack(form, value))


def spell_decimal(value: decimal.Decimal) -> str:
    text = f"{value:f}"
    return text if sum(character.isdigit() for character in text) <= 38 else json.dumps(text)


def spell_moment(moment: Any, unit: str, zone: str = "") -> str:
    return json.dumps(moment.replace(tzinfo=None).isoformat(timespec=unit) + zone)


def spell_nanos(count: int, zone: str) -> str:
    seconds, nanos = divmod(count, 10**9)
    return f'"{EPOCH + datetime.timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S}.{nanos:09}{zone}"'


def spell_object(fields: dict[str, str]) -> str:
    return "{" + ",".join(f"{json.dumps(key)}:{text}" for key, text in fields.items()) + "}"


class Kinds:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.names = 0

    def name(self) -> str:
        self.names += 1
        return f"T{self.names}"

    def between(self, low: int, high: int) -> int:
        small = self.random.randint(max(low, -200), min(high, 200))
        return self.random.choice([low, high, small, self.random.randint(low, high), self.random.randint(low, high)])

    def number(self, form: str) -> float:
        any_bits: float = struct.unpack(form, self.random.randbytes(struct.calcsize(form)))[0]
        return self.random.choice([any_bits, any_bits, 0.1, 19.75, -0.0, math.inf, -math.inf, math.nan])

    def counted(self, base: str, logical: str, low: int, high: int, spell: Callable[[Any], str]) -> Kind:
        return Kind({"type": base, "logicalType": logical}, lambda: self.between(low, high), spell)

    def decimal(self, base: dict[str, Any]) -> Kind:
        precision = self.random.choice([4, 12, 38, 39, 57])
        scale = self.random.randint(0, precision)
        schema = {**base, "logicalType": "decimal", "precision": precision, "scale": scale}
        most = 10**precision - 1
        return Kind(schema, lambda: decimal.Decimal(f"{self.between(-most, most)}E-{scale}"), spell_decimal)

    def primitives(self) -> list[Kind]:
        return [
            Kind("boolean", lambda: self.random.random() < 0.5),
            Kind("long", lambda: self.between(-(2**63), 2**63 - 1)),
            Kind("double", lambda: self.number("d"), lambda value: spell_float(value, "d")),
            Kind("string", lambda: self.random.choice(TEXTS)),
            Kind("bytes", lambda: self.random.randbytes(self.random.randrange(6)), spell_bytes),
        ]

    def scalars(self) -> list[Kind]:
        kinds = [
            *self.primitives(),
            Kind("int", lambda: self.between(-(2**31), 2**31 - 1)),
            Kind("float", lambda: self.number("f"), lambda value: spell_float(value, "f")),
            Kind({"type": "fixed", "name": self.name(), "size": 3}, lambda: self.random.randbytes(3), spell_bytes),
            Kind({"type": "enum", "name": self.name(), "symbols": [*"ABC"]}, lambda: self.random.choice("ABC")),
            Kind(
                {"type": "string", "logicalType": "uuid"},
                lambda: uuid.UUID(bytes=self.random.randbytes(16)),
                lambda value: f'"{value}"',
            ),
            self.decimal({"type": "bytes"}),
            self.decimal({"type": "fixed", "name": self.name(), "size": 25}),
            self.counted("int", "date", FIRST // 86_400, LAST // 86_400, lambda day: f'"{day.isoformat()}"'),
            self.counted("int", "time-millis", 0, 86_399_999, lambda time: spell_moment(time, "milliseconds")),
            self.counted("long", "time-micros", 0, 86_399_999_999, lambda time: spell_moment(time, "microseconds")),
        ]
        return kinds + self.timestamps("timestamp", "Z") + self.timestamps("local-timestamp", "")

    def timestamps(self, name: str, zone: str) -> list[Kind]:
        def of(unit: str, scale: int) -> Kind:
            low, high = FIRST * scale, (LAST + 1) * scale - 1
            return self.counted("long", f"{name}-{unit}s", low, high, lambda at: spell_moment(at, f"{unit}seconds", zone))

        nanos = self.counted("long", f"{name}-nanos", -(2**63), 2**63 - 1, lambda count: spell_nanos(count, zone))
        return [of("milli", 10**3), of("micro", 10**6), nanos]

    def record(self, kinds: list[Kind]) -> Kind:
        fields = {f"f{index}": kind for index, kind in enumerate(kinds)}
        declared = [{"name": name, "type": kind.schema} for name, kind in fields.items()]
        return Kind(
            {"type": "record", "name": self.name(), "namespace": "demo.inner", "fields": declared},
            lambda: {name: kind.make() for name, kind in fields.items()},
            lambda value: spell_object({name: kind.spell(value[name]) for name, kind in fields.items()}),
        )

    def union(self) -> Kind:
        branches = {kind.schema: kind for kind in self.random.sample(self.primitives(), self.random.randint(2, 5))}
        names = {bool: "boolean", int: "long", float: "double", str: "string", bytes: "bytes"}

        def make() -> Any:
            name = self.random.choice([None, *branches])
            return name and (name, branches[name].make())

        def spell(value: Any) -> str:
            if value is None:
                return "null"
            chosen = names[type(value)]
            return spell_object({name: kind.spell(value) if name == chosen else "null" for name, kind in branches.items()})

        return Kind(self.random.sample(["null", *branches], len(branches) + 1), make, spell)

    def any(self, depth: int) -> Kind:
        choice = self.random.randrange(10) if depth > 0 else 9
        if choice == 0:
            return self.record([self.any(depth - 1) for _ in range(self.random.randrange(4))])
        if choice == 1:
            return self.union()
        if choice > 5:
            return self.random.choice(self.scalars())
        inner = self.any(depth - 1)
        if choice == 2:
            return Kind(
                {"type": "array", "items": inner.schema},
                lambda: [inner.make() for _ in range(self.random.randrange(4))],
                lambda items: "[" + ",".join(map(inner.spell, items)) + "]",
            )
        if choice == 3 or isinstance(inner.schema, list):
            return Kind(
                {"type": "map", "values": inner.schema},
                lambda: {key: inner.make() for key in self.random.sample(TEXTS, self.random.randrange(4))},
                lambda entries: spell_object({key: inner.spell(value) for key, value in entries.items()}),
            )
        return Kind(
            self.random.sample(["null", inner.schema], 2),
            lambda: self.random.choice([None, inner.make()]),
            lambda value: "null" if value is None else inner.spell(value),
        )


def case(about: str, kind: Kind) -> dict[str, Any]:
    text = json.dumps(kind.schema)
    serialize = AvroSerializer(SchemaRegistryClient.new_client({"url": "mock://"}), text)
    value = serialize(kind.make(), SerializationContext("t", MessageField.VALUE))
    read = value[5:] if kind.schema == "bytes" else fastavro.schemaless_reader(io.BytesIO(value[5:]), kind.schema)
    return {"about": about, "format": "avro", "schema": text, "references": [], "value": value.hex(), "expect": kind.spell(read)}


def cases(seed: int, count: int) -> Iterator[dict[str, Any]]:
    kinds = Kinds(seed)
    for _ in range(3):
        yield case("every scalar", kinds.record(kinds.scalars()))
    for kind in kinds.primitives():
        yield case(f"a bare {kind.schema}", kind)
    for number in range(count):
        yield case(f"random {number}", kinds.record([kinds.any(3) for _ in range(kinds.random.randint(1, 5))]))
