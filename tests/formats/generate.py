"""Prints records made by Confluent's serializers, one a line, each with the JSON that it must become."""

import argparse
import json

import avro_cases
import json_schema_cases
import protobuf_cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=10, help="random cases of each format, after the chosen ones")
    options = parser.parse_args()
    for module in (avro_cases, protobuf_cases, json_schema_cases):
        for case in module.cases(options.seed, options.count):
            print(json.dumps(case))


if __name__ == "__main__":
    main()
