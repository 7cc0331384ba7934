package live

import (
	"net/netip"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// peers calls found with the other end of each of the process's connections.
func peers(found func(netip.AddrPort)) {
	entries, _ := os.ReadDir("/proc/self/fd") // without it, the named servers are still known
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		switch peer, _ := unix.Getpeername(fd); peer := peer.(type) {
		case *unix.SockaddrInet4:
			found(netip.AddrPortFrom(netip.AddrFrom4(peer.Addr), uint16(peer.Port)))
		case *unix.SockaddrInet6:
			found(netip.AddrPortFrom(netip.AddrFrom16(peer.Addr), uint16(peer.Port)))
		}
	}
}
