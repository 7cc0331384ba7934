"""Check one run's alerts in every format against schemas and a parser that are not Weir's.

Usage: check.py FOLDER ECS_FIELDS REPOSITORY, where FOLDER has a file named after each format.
"""

import ipaddress
import json
import sys
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import cefp
import jsonschema
import ocsf_json_schema

Document = dict[str, Any]


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from leaves(inner, f"{path}.{key}".lstrip("."))
    else:
        yield path, value


def millis(text: str) -> int:
    return round(datetime.fromisoformat(text).timestamp() * 1000)


def host(alert: Document) -> str | None:
    """Return the target if it is one address."""
    target: str = alert.get("target", "/")
    return None if "/" in target else target


def check_ecs(doc: Document, alert: Document, fields: Document) -> None:
    own = doc.pop("weir")
    if "target" in alert:
        assert ipaddress.ip_network(own.pop("target_range")) == ipaddress.ip_network(alert["target"])
    assert own == alert
    flat = dict(leaves(doc))
    for name, value in flat.items():
        field = fields[name]
        assert isinstance(value, list) == ("array" in field["normalize"]), name
        for item in value if isinstance(value, list) else [value]:
            kinds: dict[str, Any] = {"long": int, "float": (int, float)}
            assert isinstance(item, kinds.get(field["type"], str)), name
            if field["type"] == "ip":
                ipaddress.ip_address(item)
            if field["type"] == "date":
                millis(item)
            allowed = [v["name"] for v in field.get("allowed_values", [])] or field.get("expected_values")
            assert not allowed or item in allowed, name
    categories = [v for v in fields["event.category"]["allowed_values"] if v["name"] in flat["event.category"]]
    assert set(flat["event.type"]) <= {t for v in categories for t in v["expected_event_types"]}
    assert all(name in flat for name, field in fields.items() if field.get("required") and "." not in name)
    assert flat["observer.name"] == alert["sensor"]
    assert (flat.get("destination.ip"), flat.get("destination.address")) == (host(alert), alert.get("target"))
    assert (flat["event.kind"] == "alert") == (alert.get("verdict") == "ddos" and "test" not in alert)


def check_template(template: Document, fields: Document) -> None:
    for path, kind in leaves(template["template"]["mappings"]["properties"]):
        name = path.replace(".properties.", ".")
        if name.endswith(".type") and not name.startswith("weir."):
            assert fields[name.removesuffix(".type")]["type"] == kind, name


def check_ocsf(doc: Document, alert: Document, validators: dict[int, Any]) -> None:
    validators[doc["class_uid"]].validate(doc)
    assert doc["unmapped"] == alert and doc["time"] == millis(alert["time"])
    assert doc["type_uid"] == 100 * doc["class_uid"] + doc["activity_id"]
    if alert["event"] != "heartbeat":
        assert doc["type_uid"] == 200400 + {"start": 1, "update": 2, "end": 3, "action": 99}[alert["event"]]
        assert doc["finding_info"]["uid"] == alert["id"]
        endpoint = doc["evidences"][0]["dst_endpoint"]
        assert (endpoint.get("ip"), endpoint["name"]) == (host(alert), alert["target"])
        assert (doc["severity_id"] == 1) == (alert["severity"] == "info")


def check_cef(line: str, alert: Document) -> None:
    event = cefp.parse(line)
    pairs = event["extension"]
    assert event["device"]["vendor"] == "Weir" and 0 <= int(event["severity"]) <= 10
    assert all(key.isalnum() for key in pairs), pairs
    assert (pairs["externalId"], pairs["dvchost"]) == (alert["event_id"], alert["sensor"])
    assert int(pairs["rt"]) == millis(alert["time"])
    labelled = {pairs[key]: pairs[key.removesuffix("Label")] for key in pairs if key.endswith("Label")}
    assert (labelled.get("target"), labelled.get("group")) == (alert.get("target"), alert.get("group"))
    assert labelled.get("vectors", "") == ",".join(alert.get("vectors", []))
    assert labelled.get("filter") == alert.get("action", alert.get("fingerprint", {})).get("tcpdump")
    address = host(alert)
    want = (None, address) if address and ":" in address else (address, None)
    assert (pairs.get("dst"), pairs.get("c6a3")) == want
    assert int(labelled.get("bytes", 0)) == alert.get("totals", {}).get("bytes", 0)
    assert int(pairs.get("in", 0)) < 2**31


def main() -> None:
    folder, ecs_fields, repository = map(Path, sys.argv[1:])
    lines = {name: (folder / name).read_text().split("\n")[:-1] for name in ("json", "ecs", "ocsf", "cef")}
    fields = json.loads(ecs_fields.read_text())
    check_template(json.loads((repository / "deploy/elastic/index-template.json").read_text()), fields)
    schema = json.loads((repository / "deploy/alert.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    own = jsonschema.Draft202012Validator(schema | {"additionalProperties": False})  # it must name every field
    ocsf = ocsf_json_schema.OcsfJsonSchemaEmbedded(ocsf_json_schema.get_ocsf_schema(version="1.8.0"))
    validators = {
        uid: jsonschema.Draft202012Validator(ocsf.get_class_schema(class_name=name, profiles=[]))
        for uid, name in {0: "base_event", 2004: "detection_finding"}.items()
    }
    for text, ecs, finding, cef in zip(*lines.values(), strict=True):
        alert = json.loads(text)
        own.validate(alert)
        check_ecs(json.loads(ecs), alert, fields)
        check_ocsf(json.loads(finding), alert, validators)
        check_cef(cef, alert)
    print(len(lines["json"]))


if __name__ == "__main__":
    main()
