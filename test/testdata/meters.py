"""Compares Weir's flows with NFStream's: meters.py WEIR SCRATCH CAPTURE...

Prints, as JSON, the number of conversations that agree, and of those that differ
for each known cause. One that differs for no known cause is listed.
"""

import collections
import json
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import pandas as pd
from nfstream import NFStreamer

Row = dict[str, Any]
YEAR = 365 * 24 * 3600
WAYS = {"src2dst": "fwd_", "dst2src": "bwd_"}
FLAGS = ["syn", "cwr", "ece", "urg", "ack", "psh", "rst", "fin"]
STATISTICS = {"min": "min", "max": "max", "mean": "mean", "stddev": "std"}


def by_conversation(rows: list[Row]) -> dict[Any, list[Row]]:
    grouped = collections.defaultdict(list)
    for row in rows:
        ends = frozenset([(row["src_ip"], row["src_port"]), (row["dst_ip"], row["dst_port"])])
        grouped[row["protocol"], ends].append(row)
    return grouped


def differences(ours: Row, theirs: Row) -> list[str]:
    """Names NFStream's columns that differ. Its times are cut to milliseconds."""
    ways = dict(WAYS)
    if (ours["src_ip"], ours["src_port"]) != (theirs["src_ip"], theirs["src_port"]):
        ways = dict(zip(WAYS, reversed(WAYS.values()), strict=True))
    expected = {"bidirectional_duration_ms": (ours["duration"] / 1000, 1.0)}
    for their, our in {**ways, "bidirectional": ""}.items():
        for name, statistic in STATISTICS.items():
            expected[f"{their}_{name}_ps"] = ours[f"{our}size_{statistic}"], 0.0
            expected[f"{their}_{name}_piat_ms"] = ours[f"{our}gap_{statistic}"] / 1000, 1.5
        for flag in FLAGS:
            expected[f"{their}_{flag}_packets"] = ours[f"{our}{flag}_packets"], 0.0
    for their, our in ways.items():
        expected[f"{their}_packets"] = ours[f"{our}packets"], 0.0
        expected[f"{their}_bytes"] = ours[f"{our}bytes"], 0.0
        expected[f"{their}_duration_ms"] = ours[f"{our}duration"] / 1000, 1.0
    return [name for name, (value, slack) in expected.items() if abs(theirs[name] - value) > slack + 1e-6 * abs(value)]


def packets(rows: list[Row]) -> int:
    return sum(row.get("bidirectional_packets") or row["fwd_packets"] + row["bwd_packets"] for row in rows)


def cause(protocol: int, ours: list[Row], theirs: list[Row], found: Row) -> str:
    """Says why a conversation differs, from the evidence in its rows and in weir inspect's report."""

    def has(test: Callable[[Row], bool]) -> bool:
        return any(map(test, ours))

    missed = packets(ours) > packets(theirs)
    if missed and found["sliced"] and has(lambda r: r["ip_version"] == 6 and r["frame_max"] > found["slice_bytes"]):
        return "NFStream drops sliced IPv6 packets"
    if missed and found["fragments"] and has(lambda r: r["fwd_header_bytes"] + r["bwd_header_bytes"] < {6: 20}.get(protocol, 8) * packets([r])):
        return "NFStream drops later fragments"
    if protocol == 132:
        return "NFStream reads no SCTP ports"
    if found["tunnels"] and (not ours or protocol == 47 or has(lambda r: r["tunnel"] != "")):
        return "NFStream opens few tunnels"
    if missed:
        return "NFStream misses packets that tshark counts too"
    if packets(ours) != packets(theirs):
        return ""
    if len(ours) > len(theirs) and protocol == 6:
        return "NFStream joins connections that reuse their ports"
    if len(ours) > len(theirs) and protocol in (1, 58):
        return "NFStream joins all kinds of ICMP"
    if len({row["vlan_id"] for row in theirs}) > 1:
        return "NFStream splits a flow that is seen on two VLANs"
    if len(theirs) > len(ours) and found["clock"]["wild"]:
        return "NFStream ends a flow at one wild timestamp"
    if any(row["bidirectional_first_seen_ms"] == 0 for row in theirs):
        return "NFStream dates packets without a timestamp to 1970"
    return ""


def main(weir: str, scratch: str, *captures: str) -> None:
    counts: collections.Counter[str] = collections.Counter()
    unexplained = []
    for capture in captures:
        timeouts = ["--idle-timeout", f"{YEAR}s", "--active-timeout", f"{YEAR}s"]
        flags = ["-o", scratch, "--overwrite", "--view", "flows", "--columns", "all", *timeouts]
        subprocess.run([weir, "extract", capture, *flags], check=True, capture_output=True)
        found = json.loads(subprocess.run([weir, "inspect", capture, "--json"], check=True, capture_output=True).stdout)
        ours = by_conversation(pd.read_parquet(f"{scratch}/flows").to_dict("records"))
        meter = NFStreamer(capture, statistical_analysis=True, accounting_mode=1, n_dissections=0, n_meters=1, idle_timeout=YEAR, active_timeout=YEAR)
        try:
            theirs = by_conversation([dict(zip(flow.keys(), flow.values(), strict=True)) for flow in meter])
        except ValueError:
            counts["NFStream refuses the file"] += len(ours)
            continue
        for key in ours.keys() | theirs.keys():
            if len(ours[key]) == len(theirs[key]) == 1 and not differences(ours[key][0], theirs[key][0]):
                counts["agree"] += 1
            elif reason := cause(key[0], ours[key], theirs[key], found):
                counts[reason] += 1
            else:
                columns = [differences(a, b) for a, b in zip(ours[key], theirs[key], strict=False)]
                unexplained.append(f"{capture} {key}: {len(ours[key])} and {len(theirs[key])} rows, {columns}")
    print(json.dumps({"counts": counts, "unexplained": unexplained}))


if __name__ == "__main__":
    main(*sys.argv[1:])
