#!/bin/bash
# Records real attack and load tools against real servers, into DIR/attack and
# DIR/benign. Everything runs in two new network namespaces that are joined only
# to each other. Needs root, and Debian's iproute2, tcpdump, nginx-light, nsd,
# hping3, slowhttptest, wrk, apache2-utils, dnsperf, iperf3 and curl.
set -euo pipefail

out=${1:?usage: record-tools.sh DIR}
victim=198.51.100.20
client=weir-client-$$ server=weir-server-$$
work=$(mktemp -d)
servers=()

finish() {
	kill "${servers[@]}" 2>/dev/null || true
	wait
	ip netns del "$client" || true
	ip netns del "$server" || true
	rm -rf "$work"
}
trap finish EXIT

ip netns add "$client"
ip netns add "$server"
ip link add wire netns "$client" type veth peer name wire netns "$server"
ip -n "$client" addr add 192.0.2.10 peer "$victim" dev wire
ip -n "$server" addr add "$victim" peer 192.0.2.10 dev wire
for ns in "$client" "$server"; do
	ip -n "$ns" link set lo up
	ip -n "$ns" link set wire up
done
# Answers to forged sources go to the client, which does not forward them.
ip netns exec "$client" sysctl -qw net.ipv4.ip_forward=0
ip -n "$server" route add default via 192.0.2.10
ip -n "$client" route add local 100.64.0.0/16 dev lo # the addresses of a crowd

chmod 755 "$work"
head -c 3000 /dev/urandom >"$work/index.html"
head -c 30000000 /dev/zero >"$work/large"
openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=weir.test -keyout "$work/key" -out "$work/cert" 2>/dev/null
cat >"$work/nginx.conf" <<END
daemon off; pid $work/nginx.pid; error_log /dev/null;
events { worker_connections 1000; }
http {
	access_log off;
	server {
		listen 80; listen 443 ssl; root $work;
		ssl_certificate $work/cert; ssl_certificate_key $work/key;
		location /form { proxy_pass http://127.0.0.1/; }
	}
}
END
cat >"$work/zone" <<END
weir.test. 60 SOA ns.weir.test. admin.weir.test. 1 60 60 60 60
weir.test. 60 NS ns.weir.test.
*.weir.test. 60 A $victim
END
cat >"$work/nsd.conf" <<END
server:
	ip-address: $victim
	username: ""
	pidfile: ""
	zonelistfile: "$work/zones"
	xfrdfile: ""
	rrl-ratelimit: 0
remote-control:
	control-enable: no
zone:
	name: weir.test
	zonefile: "$work/zone"
END
seq -f 'h%06g.weir.test A' 20000 >"$work/names"

serve() {
	ip netns exec "$server" "$@" >/dev/null 2>&1 &
	servers+=($!)
}
serve nginx -e /dev/null -c "$work/nginx.conf"
serve nsd -d -c "$work/nsd.conf"
serve iperf3 --server

# record NAME SECONDS COMMAND... runs a tool in the client for at most so long.
record() {
	local file=$out/$1.pcap seconds=$2
	shift 2
	mkdir -p "$(dirname "$file")"
	ip netns exec "$server" tcpdump -i wire -s 128 -B 16384 -c 300000 --immediate-mode -w - ip >"$file" 2>/dev/null &
	local dump=$!
	sleep 0.5
	# A tool that is stopped, or gets no answer, reports failure. The test checks the recordings.
	ip netns exec "$client" timeout -s INT "$seconds" "$@" >/dev/null 2>&1 || true
	sleep 0.1
	kill "$dump" 2>/dev/null || true
	wait "$dump" || true
}

hping() { record "attack/hping3-$1" 2 hping3 -q -n -c 3000 -i u500 "${@:2}" "$victim"; }
hping syn -S -p 80
hping syn-forged -S -p 80 --rand-source
hping syn-closed -S -p 81 -d 120
hping ack -A -p 80
hping ack-forged -A -p 80 --rand-source
hping rst -R -p 80
hping fin -F -p 80
hping xmas -F -P -U -p 80
hping synack-forged -S -A -s 80 -k -p 4000 --rand-source
hping udp --udp -p 9000 -d 512
hping udp-forged --udp -p 53 --rand-source
hping icmp --icmp
hping icmp-forged --icmp -d 1000 --rand-source
hping fragments --udp -p 9000 -d 4000
hping gre-forged --rawip --ipproto 47 -d 500 --rand-source
hping ntp-forged --udp -s 123 -k -p 4000 -d 440 --rand-source
hping push-forged -P -A -p 443 -d 200 --rand-source
hping udp-one-port-forged --udp -s 5000 -k -p 9000 -d 1200 --rand-source
record attack/hping3-syn-fast 2 hping3 -q -n -c 30000 -i u10 -S -p 443 --rand-source "$victim"
record attack/hping3-syn-slow 3 hping3 -q -n -c 360 -i u8000 -S -p 80 --rand-source "$victim"
record attack/dnsperf 3 dnsperf -s "$victim" -d "$work/names" -c 50 -Q 10000 -l 2

record benign/iperf3-upload 3 iperf3 -c "$victim" -t 2 -b 200M
record benign/iperf3-download 3 iperf3 -c "$victim" -t 2 -b 30M -P 8 -R
record benign/iperf3-udp 3 iperf3 -c "$victim" -t 2 -u -b 200M
record benign/iperf3-udp-small 3 iperf3 -c "$victim" -t 2 -u -b 10M -l 100
record benign/iperf3-udp-fragments 3 iperf3 -c "$victim" -t 2 -u -b 50M -l 8000
record benign/download 3 curl --noproxy '*' -s --limit-rate 20M "http://$victim/large"
record benign/iperf3-parallel 3 iperf3 -c "$victim" -t 2 -b 5M -P 32
record benign/ping 3 hping3 -q -n -c 200 -i u10000 --icmp "$victim"
for i in $(seq 2000); do
	printf 'next\ninterface 100.64.%d.%d\nnoproxy *\noutput /dev/null\nurl http://%s/\n' $((i / 250)) $((i % 250 + 1)) "$victim"
done | tail -n +2 >"$work/crowd"
record benign/crowd 4 curl -s -H 'Connection: close' -K "$work/crowd"
record benign/forwarder 3 dnsperf -s "$victim" -d "$work/names" -Q 300 -l 2

slow() { record "attack/slowhttptest-$1" 14 slowhttptest -c 200 -r 100 -i 5 -l 13 "${@:2}"; }
slow headers -H -u "http://$victim/"
slow body -B -u "http://$victim/form"
record attack/slowhttptest-quiet 24 slowhttptest -c 150 -r 50 -i 7 -l 23 -H -u "http://$victim/"
slow tls -H -u "https://$victim/"
slow read -X -w 10 -y 20 -z 16 -n 5 -u "http://$victim/large"

record attack/wrk-fast 2 wrk -t 1 -c 32 -d 1 "http://$victim/"

# These have no rate of their own, so the wire gets one.
tc -n "$client" qdisc add dev wire root tbf rate 8mbit burst 8k latency 50ms
record attack/wrk 3 wrk -t 1 -c 100 -d 2 "http://$victim/"
record attack/wrk-close 3 wrk -t 1 -c 50 -d 2 -H 'Connection: close' "http://$victim/"
record attack/ab-tls 3 ab -n 1500 -c 30 "https://$victim/"
record attack/wrk-tls 3 wrk -t 1 -c 64 -d 2 "https://$victim/"
record attack/ab 3 ab -n 3000 -c 20 "http://$victim/"
