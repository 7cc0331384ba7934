"""Runs a Python peer: PARSER FILE PACKETS prints its rate, and nfstream FILE CSV meters."""

import itertools
import sys
import time
from collections.abc import Callable, Iterator

Ports = Iterator[tuple[int, int]]


def with_dpkt() -> Callable[[str], Ports]:
    import dpkt

    def ports(path: str) -> Ports:
        with open(path, "rb") as file:
            for _, frame in dpkt.pcap.Reader(file):
                segment = getattr(dpkt.ethernet.Ethernet(frame).data, "data", None)
                yield getattr(segment, "sport", 0), getattr(segment, "dport", 0)

    return ports


def with_pypacker() -> Callable[[str], Ports]:
    from pypacker import ppcap
    from pypacker.layer12 import ethernet

    def ports(path: str) -> Ports:
        for _, frame in ppcap.Reader(filename=path):
            segment = getattr(ethernet.Ethernet(frame).higher_layer, "higher_layer", None)
            yield getattr(segment, "sport", 0), getattr(segment, "dport", 0)

    return ports


def with_scapy() -> Callable[[str], Ports]:
    import scapy.layers.inet6  # noqa: F401  (registers the layers)
    from scapy.utils import PcapReader

    def ports(path: str) -> Ports:
        for frame in PcapReader(path):
            segment = frame.payload.payload
            yield getattr(segment, "sport", 0), getattr(segment, "dport", 0)

    return ports


def main(name: str, path: str, last: str) -> None:
    if name == "nfstream":
        from nfstream import NFStreamer

        NFStreamer(source=path, statistical_analysis=True, n_dissections=0, idle_timeout=60, active_timeout=120).to_csv(last)
        return
    ports = {"dpkt": with_dpkt, "pypacker": with_pypacker, "scapy": with_scapy}[name]()
    start = time.perf_counter()
    packets = sum(1 for _ in itertools.islice(ports(path), int(last)))
    print(packets / (time.perf_counter() - start))


if __name__ == "__main__":
    main(*sys.argv[1:])
