package store

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	krb "github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/keytab"
)

// The variables are those of MIT Kerberos.
const (
	keytabVariable = "KRB5_CLIENT_KTNAME"
	cacheVariable  = "KRB5CCNAME"
	loginAdvice    = "run kinit, or name a keytab in " + keytabVariable
)

// login reads the keytab or else the ticket cache. Each new connection calls it,
// so a service outlives its tickets, and sees what kinit has renewed.
func login() (*krb.Client, error) {
	path := cmp.Or(os.Getenv("KRB5_CONFIG"), "/etc/krb5.conf")
	conf, err := config.Load(path)
	if _, unused := errors.AsType[config.UnsupportedDirective](err); err != nil && !unused {
		return nil, fmt.Errorf("%s (KRB5_CONFIG): %w", path, err)
	}
	if path := os.Getenv(keytabVariable); path != "" {
		return loginByKeytab(strings.TrimPrefix(path, "FILE:"), conf)
	}
	return loginByCache(cmp.Or(os.Getenv(cacheVariable), "/tmp/krb5cc_"+strconv.Itoa(os.Getuid())), conf)
}

// loginByKeytab logs in as the keytab's first principal.
func loginByKeytab(path string, conf *config.Config) (*krb.Client, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", keytabVariable, err)
	}
	keys := keytab.New()
	if keys.Unmarshal(data) != nil || len(keys.Entries) == 0 { // the library's error quotes the keys
		return nil, fmt.Errorf("%s: %s is not a keytab with a key in it", keytabVariable, path)
	}
	me := keys.Entries[0].Principal
	client := krb.NewWithKeytab(strings.Join(me.Components, "/"), me.Realm, keys, conf, krb.DisablePAFXFAST(true))
	if err := client.Login(); err != nil {
		return nil, fmt.Errorf("%s cannot log in with %s: %w", me, path, err)
	}
	return client, nil
}

func loginByCache(name string, conf *config.Config) (client *krb.Client, err error) {
	path := strings.TrimPrefix(name, "FILE:")
	if kind, _, ok := strings.Cut(path, ":"); ok && len(kind) > 1 {
		return nil, fmt.Errorf("a ticket cache of type %s cannot be read: set %s=FILE:PATH and %s", kind, cacheVariable, loginAdvice)
	}
	defer func() {
		if recover() != nil { // the library's answer to a short file
			client, err = nil, fmt.Errorf("%s is not a whole ticket cache: %s", path, loginAdvice)
		}
	}()
	cache, err := credentials.LoadCCache(path)
	if err == nil {
		client, err = krb.NewFromCCache(cache, conf)
	}
	if err != nil {
		return nil, fmt.Errorf("there is no ticket (%w): %s", err, loginAdvice)
	}
	for _, ticket := range cache.GetEntries() {
		if time.Now().Before(ticket.EndTime) {
			return client, nil
		}
	}
	return nil, fmt.Errorf("the ticket in %s has expired: %s", path, loginAdvice)
}
