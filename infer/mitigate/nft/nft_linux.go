package nft

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"weir/infer/mitigate"
)

const (
	tableName = "weir"
	// early comes before the kernel joins fragments (-400) and tracks connections.
	early = -450
)

// A Firewall is a connection to nftables. It is not safe for concurrent use.
type Firewall struct {
	conn       *nftables.Conn // lasting, since to close one waits for the kernel's readers
	table      *nftables.Table
	interfaces []string
	chains     map[string][]*nftables.Chain // by rule
}

// Open returns a firewall for what arrives on some interfaces. That is after packet
// sockets have seen it. Without any, it is for all that the machine receives or routes.
func Open(interfaces []string) (*Firewall, error) {
	family := nftables.TableFamilyNetdev
	if len(interfaces) == 0 {
		family = nftables.TableFamilyINet
	}
	f, err := open(family)
	if err == nil {
		f.interfaces = slices.Compact(slices.Sorted(slices.Values(interfaces)))
		f.conn.AddTable(f.table) // to find out now whether it can be done
		if err = f.commit(); err == nil {
			err = f.delete(f.lapsed)
		}
	}
	return f, explain(err)
}

func open(family nftables.TableFamily) (*Firewall, error) {
	conn, err := nftables.New(nftables.AsLasting())
	return &Firewall{conn: conn, table: &nftables.Table{Name: tableName, Family: family}, chains: map[string][]*nftables.Chain{}}, err
}

func explain(err error) error {
	switch {
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("changing nftables is not allowed (%w); run as root, or with CAP_NET_ADMIN", os.ErrPermission)
	case errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EPROTONOSUPPORT) || errors.Is(err, unix.EAFNOSUPPORT):
		return fmt.Errorf("nftables is %w by this kernel; load the module nf_tables", errors.ErrUnsupported)
	}
	return err
}

// commit makes the queued changes, all or none.
func (f *Firewall) commit() error {
	err := f.conn.Flush()
	if err != nil { // answers may be left unread
		if conn, dialErr := nftables.New(nftables.AsLasting()); dialErr == nil {
			_, f.conn = f.conn.CloseLasting(), conn
		}
	}
	return err
}

func (f *Firewall) lease(id string) *nftables.Set {
	return &nftables.Set{Table: f.table, Name: id + "_lease", KeyType: nftables.TypeEtherType, HasTimeout: true}
}

// term is what a lease holds: the rule's EtherType, until the rule expires.
func term(r *mitigate.Rule) []nftables.SetElement {
	return []nftables.SetElement{{Key: etherType(r), Timeout: max(time.Until(r.Expires), 10*time.Millisecond)}}
}

// Install implements mitigate.Firewall.
func (f *Firewall) Install(r *mitigate.Rule) error {
	base := nftables.Chain{Name: r.ID + "_all", Table: f.table, Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookPrerouting, Priority: nftables.ChainPriorityRef(early)}
	var chains []*nftables.Chain
	for i, name := range f.interfaces {
		if _, err := net.InterfaceByName(name); err == nil {
			chain := base
			chain.Name, chain.Hooknum, chain.Device = fmt.Sprint(r.ID, "_", i), nftables.ChainHookIngress, name
			chains = append(chains, &chain)
		}
	}
	if len(f.interfaces) == 0 {
		chains = append(chains, &base)
	}
	f.conn.AddTable(f.table)
	c := compiler{conn: f.conn, table: f.table, rule: r, lease: f.lease(r.ID)}
	c.check(f.conn.AddSet(c.lease, term(r)))
	c.addExempt()
	for _, chain := range chains {
		f.conn.AddRule(&nftables.Rule{Table: f.table, Chain: f.conn.AddChain(chain), Exprs: c.compile()})
	}
	if err := errors.Join(c.err, f.commit()); err != nil {
		return explain(err)
	}
	f.chains[r.ID] = chains
	return nil
}

// Renew implements mitigate.Firewall.
func (f *Firewall) Renew(r *mitigate.Rule) error {
	if _, err := f.counted(r); err != nil {
		return err
	}
	lease := f.lease(r.ID)
	f.conn.FlushSet(lease)
	return errors.Join(f.conn.SetAddElements(lease, term(r)), f.commit())
}

// Dropped implements mitigate.Firewall.
func (f *Firewall) Dropped(r *mitigate.Rule) int64 {
	packets, _ := f.counted(r) // what is gone has no count
	return packets
}

func (f *Firewall) counted(r *mitigate.Rule) (packets int64, err error) {
	for _, chain := range f.chains[r.ID] {
		rules, err := f.conn.GetRules(f.table, chain)
		if err != nil || len(rules) == 0 {
			return packets, errors.Join(fmt.Errorf("the chain %s is gone", chain.Name), err)
		}
		for _, e := range rules[0].Exprs {
			if counter, ok := e.(*expr.Counter); ok {
				packets += int64(counter.Packets)
			}
		}
	}
	return packets, nil
}

// Remove implements mitigate.Firewall.
func (f *Firewall) Remove(r *mitigate.Rule) error {
	delete(f.chains, r.ID)
	return f.delete(func(id string) bool { return id == r.ID })
}

// lapsed reports whether a rule has expired, as those of a detector that died do.
func (f *Firewall) lapsed(id string) bool {
	elements, err := f.conn.GetSetElements(f.lease(id))
	return err == nil && len(elements) == 0
}

// delete removes the chains and sets of some rules, and then the table if it is empty.
func (f *Firewall) delete(which func(id string) bool) error {
	tables, err := f.conn.ListTablesOfFamily(f.table.Family)
	if err != nil || !slices.ContainsFunc(tables, func(t *nftables.Table) bool { return t.Name == tableName }) {
		return err
	}
	chains, err := f.conn.ListChainsOfTableFamily(f.table.Family)
	if err != nil {
		return err
	}
	sets, err := f.conn.GetSets(f.table)
	if err != nil {
		return err
	}
	left := 0
	goes := func(name string) bool {
		id, _, _ := strings.Cut(name, "_")
		if which(id) {
			return true
		}
		left++
		return false
	}
	for _, chain := range chains {
		if chain.Table.Name == tableName && goes(chain.Name) {
			f.conn.FlushChain(chain)
			f.conn.DelChain(&nftables.Chain{Table: f.table, Name: chain.Name})
		}
	}
	for _, set := range sets {
		if !set.Anonymous && goes(set.Name) {
			f.conn.DelSet(&nftables.Set{Table: f.table, Name: set.Name})
		}
	}
	if left == 0 {
		f.conn.DelTable(f.table)
	}
	return f.commit()
}

// Close leaves the rules as they are.
func (f *Firewall) Close() error { return f.conn.CloseLasting() }

// Clear removes the rules with some ids, or else all of Weir's, whoever installed them.
func Clear(ids ...string) error {
	for _, family := range []nftables.TableFamily{nftables.TableFamilyNetdev, nftables.TableFamilyINet} {
		f, err := open(family)
		if err != nil {
			return explain(err)
		}
		for range 3 { // a detector may be removing the same
			if err = f.delete(func(id string) bool { return len(ids) == 0 || slices.Contains(ids, id) }); !errors.Is(err, unix.ENOENT) {
				break
			}
		}
		if err = errors.Join(err, f.Close()); err != nil {
			return explain(err)
		}
	}
	return nil
}
