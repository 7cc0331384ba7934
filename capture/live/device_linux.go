package live

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// A device is what has a link's name at some time.
type device struct {
	name               string
	index              int
	ethernet, loopback bool
	socket             int // receives nothing; promiscuous mode lasts as long as it does
}

// attach starts the back end on the link's present device.
func (s *Source) attach(l *link) error {
	d, err := openDevice(l.Interface, !s.options.NoPromiscuous)
	var rings []ring
	if err == nil {
		rings, err = map[Backend]func(*device) ([]ring, error){AFPacket: s.openAFPacket, Pcap: s.openPcap, XDP: s.openXDP}[s.options.Backend](d)
		l.device = d
	}
	for _, r := range rings {
		l.feeds = append(l.feeds, &feed{ring: r, link: l})
	}
	if err == nil {
		return nil
	}
	down := d != nil && !d.up() && !errors.Is(err, errors.ErrUnsupported)
	switch l.close(); {
	case errors.Is(err, os.ErrPermission):
		needed := "cap_net_raw"
		if s.options.Backend == XDP {
			needed += ",cap_net_admin,cap_bpf"
		}
		self, _ := os.Executable()
		return fmt.Errorf("capturing is not allowed (%w); run as root, or once: sudo setcap %s+ep %s", os.ErrPermission, needed, self)
	case errors.Is(err, unix.ENOMEM):
		return fmt.Errorf("%w; give a smaller --ring", err)
	case down || errors.Is(err, unix.ENODEV):
		return errAway
	}
	return err
}

func openDevice(name string, promiscuous bool) (*device, error) {
	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if errors.Is(err, unix.EAFNOSUPPORT) {
		return nil, fmt.Errorf("packet sockets are %w here; load the module af_packet, and allow AF_PACKET in a service's RestrictAddressFamilies", errors.ErrUnsupported)
	} else if err != nil {
		return nil, err
	}
	d := &device{name: name, socket: socket}
	index, err := d.ask(unix.SIOCGIFINDEX)
	if err == nil {
		d.index = int(index.Uint32())
		address, _ := d.ask(unix.SIOCGIFHWADDR) // if it has gone since, the back end says so
		d.loopback = address.Uint16() == unix.ARPHRD_LOOPBACK
		d.ethernet = address.Uint16() == unix.ARPHRD_ETHER || d.loopback
	}
	if err == nil && promiscuous {
		err = unix.SetsockoptPacketMreq(socket, unix.SOL_PACKET, unix.PACKET_ADD_MEMBERSHIP, &unix.PacketMreq{Ifindex: int32(d.index), Type: unix.PACKET_MR_PROMISC})
	}
	if err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *device) ask(question uint) (*unix.Ifreq, error) {
	request, err := unix.NewIfreq(d.name)
	if err != nil {
		return &unix.Ifreq{}, err
	}
	return request, unix.IoctlIfreq(d.socket, question, request)
}

func (d *device) up() bool {
	flags, err := d.ask(unix.SIOCGIFFLAGS)
	return err == nil && flags.Uint16()&unix.IFF_UP != 0
}

func (d *device) replaced() bool {
	index, err := d.ask(unix.SIOCGIFINDEX)
	return err != nil || int(index.Uint32()) != d.index
}

func (d *device) close() { _ = unix.Close(d.socket) }
