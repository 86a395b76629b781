"""Holds reports to docs/report.schema.json."""

import functools
import json
from pathlib import Path
from typing import Any

import jsonschema

SCHEMA_FILE = Path(__file__).resolve().parent.parent / "docs/report.schema.json"


def _closed(schema: dict[str, Any]) -> dict[str, Any]:
    """The published schema admits the fields of later releases; this release must document all that it writes."""
    if schema.get("type") == "object":
        schema.setdefault("additionalProperties", False)
    return schema


@functools.cache
def _validator() -> jsonschema.Draft202012Validator:
    schema = json.loads(SCHEMA_FILE.read_text(), object_hook=_closed)
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def check_report(document: dict[str, Any]) -> None:
    """Raises unless the report follows the schema and agrees with itself."""
    _validator().validate(document)
    assert (document["verdict"] == "faulty") == bool(document["findings"]), "the verdict and the findings disagree"
    ports = {(node["name"], device["name"], device["port"]) for node in document["nodes"] for device in node["devices"]}
    for result in document["results"]:
        for end in (result["server"], result["client"]):
            assert (end["node"], end["device"], end["port"]) in ports, f"{end} is not among the nodes' devices"
