# The three HDFS clusters, each with one datanode. Part of ./run.

# hdfs_port CLUSTER prints the first of the cluster's ten ports, which is its namenode's.
hdfs_port() {
  case $1 in
  hdfs) echo $((port + 10)) ;;
  encrypted) echo $((port + 20)) ;;
  secure) echo $((port + 30)) ;;
  esac
}

hdfs_up() {
  local server servers=("$1-namenode" "$1-datanode")
  [ "$1" != secure ] || servers=(secure-kdc secure-namenode1 secure-namenode2 secure-datanode)
  [ -f "$dir/$1/ready" ] || hdfs_create "$1"
  if [ "$1" = secure ] && ! running secure-namenode1 && ! running secure-namenode2; then local leaderless=1; fi
  for server in "${servers[@]}"; do hdfs_launch "$server"; done
  for server in "${servers[@]}"; do hdfs_await "$server"; done
  [ -z "${leaderless:-}" ] || hdfs_admin -transitionToActive 1
}

# hadoop CLUSTER sets the array hadoop to the start of a Java command.
hadoop() {
  hadoop=("${jvm[@]}" -Xmx384m --add-opens=java.base/java.lang=ALL-UNNAMED
    "-Djava.security.krb5.conf=$dir/$1/krb5.conf" "-Dhadoop.log.dir=$dir/$1" -cp "$dir/$1/conf:$jars/hadoop/*")
}

hdfs_launch() {
  local cluster=${1%%-*} class=org.apache.hadoop.hdfs.server
  hadoop "$cluster"
  case $1 in
  *-kdc) launch "$1" env "KRB5_CONFIG=$dir/secure/krb5.conf" "KRB5_KDC_PROFILE=$dir/secure/krb5.conf" krb5kdc -n -P "$dir/secure/pid"; hdfs_await "$1" ;;
  *-datanode) launch "$1" "${hadoop[@]}" $class.datanode.DataNode ;;
  *-namenode) launch "$1" "${hadoop[@]}" $brief $class.namenode.NameNode ;;
  *) launch "$1" "${hadoop[@]}" $brief "-Dnamenode=${1: -1}" $class.namenode.NameNode ;;
  esac
}

hdfs_await() {
  case $1 in
  *-kdc) await "$1" 'commencing operation' ;;
  *-datanode) await "$1" 'Successfully sent block report' ;;
  *) await "$1" 'Starting services required for' ;;
  esac
}

hdfs_admin() {
  hadoop secure
  quietly env "KRB5_CONFIG=$dir/secure/krb5.conf" kinit -k -t "$dir/secure/hdfs.keytab" -c "$dir/secure/admin.cache" hdfs/localhost
  quietly env "KRB5CCNAME=$dir/secure/admin.cache" "${hadoop[@]}" $brief org.apache.hadoop.hdfs.tools.DFSHAAdmin "$@"
}

hdfs_activate() {
  if running "secure-namenode$((3 - $1))"; then hdfs_admin -transitionToStandby $((3 - $1)); fi
  hdfs_admin -transitionToActive --forceactive "$1"
}

# site turns lines of name=value into one of Hadoop's files.
site() {
  echo '<configuration>'
  sed -E 's|([^=]*)=(.*)|  <property><name>\1</name><value>\2</value></property>|'
  echo '</configuration>'
}

hdfs_create() {
  local d=$dir/$1 p
  p=$(hdfs_port "$1")
  halt KILL "$1-kdc"
  rm -rf "$d"
  # The daemons refuse to start without these folders, which are in no jar.
  mkdir -p "$d"/conf/webapps/{hdfs,datanode,static}
  chmod 700 "$d"
  cat >"$d/conf/log4j.properties" <<'END'
log4j.rootLogger=WARN,out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.layout=org.apache.log4j.PatternLayout
log4j.appender.out.layout.ConversionPattern=%d{ABSOLUTE} %p %c{1}: %m%n
log4j.logger.org.apache.hadoop.hdfs.server.datanode.DataNode=INFO
log4j.logger.org.apache.hadoop.hdfs.server.datanode.DataNode.clienttrace=WARN
log4j.logger.org.apache.hadoop.hdfs.server.namenode.FSNamesystem=INFO
log4j.logger.org.apache.hadoop.hdfs.server.namenode.FSNamesystem.audit=WARN
END
  if [ "$1" = secure ]; then
    kdc_create "$d" $((p + 9))
    site <<END
fs.defaultFS=hdfs://secure
hadoop.security.authentication=kerberos
hadoop.rpc.protection=privacy
END
  else
    site <<<"fs.defaultFS=hdfs://localhost:$p"
  fi >"$d/conf/core-site.xml"
  hdfs_settings "$1" "$d" "$p" | site >"$d/conf/hdfs-site.xml"

  hadoop "$1"
  quietly "${hadoop[@]}" $brief -Dnamenode=1 org.apache.hadoop.hdfs.server.namenode.NameNode -format -force
  [ "$1" != secure ] || cp -r "$d/name1" "$d/name2"
  touch "$d/ready"
}

hdfs_settings() {
  local d=$2 p=$3
  cat <<END
dfs.replication=1
dfs.datanode.data.dir=file://$d/data
dfs.datanode.hostname=localhost
dfs.datanode.address=127.0.0.1:$((p + 2))
dfs.datanode.ipc.address=127.0.0.1:$((p + 3))
dfs.datanode.http.address=127.0.0.1:$((p + 4))
dfs.heartbeat.interval=250ms
dfs.namenode.safemode.extension=0
dfs.namenode.handler.count=4
dfs.datanode.handler.count=2
dfs.datanode.scan.period.hours=-1
ipc.client.connect.retry.interval=100
END
  if [ "$1" != hdfs ]; then
    cat <<END
dfs.encrypt.data.transfer=true
dfs.encrypt.data.transfer.cipher.suites=AES/CTR/NoPadding
dfs.block.access.token.enable=true
END
  fi
  if [ "$1" != secure ]; then
    cat <<END
dfs.namenode.name.dir=file://$d/name
dfs.namenode.rpc-address=localhost:$p
dfs.namenode.http-address=127.0.0.1:$((p + 5))
END
    return
  fi
  # Small blocks, so that small files have several. The namenodes share their journal in a folder.
  cat <<END
dfs.blocksize=1048576
dfs.nameservices=secure
dfs.ha.namenodes.secure=1,2
dfs.ha.namenode.id=\${namenode}
dfs.namenode.name.dir=file://$d/name\${namenode}
dfs.namenode.shared.edits.dir=file://$d/journal
dfs.namenode.rpc-address.secure.1=localhost:$p
dfs.namenode.rpc-address.secure.2=localhost:$((p + 1))
dfs.namenode.http-address.secure.1=127.0.0.1:$((p + 5))
dfs.namenode.http-address.secure.2=127.0.0.1:$((p + 6))
dfs.client.failover.proxy.provider.secure=org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider
dfs.namenode.kerberos.principal=hdfs/_HOST@WEIR.TEST
dfs.namenode.keytab.file=$d/hdfs.keytab
dfs.datanode.kerberos.principal=hdfs/_HOST@WEIR.TEST
dfs.datanode.keytab.file=$d/hdfs.keytab
dfs.web.authentication.kerberos.principal=HTTP/localhost@WEIR.TEST
dfs.web.authentication.kerberos.keytab=$d/hdfs.keytab
ignore.secure.ports.for.testing=true
END
}

# kdc_create FOLDER PORT makes a realm. Its users are hdfs/localhost, who owns the cluster,
# weir, and brief, whose tickets last three seconds.
kdc_create() {
  cat >"$1/krb5.conf" <<END
[libdefaults]
  default_realm = WEIR.TEST
  dns_lookup_kdc = false
  dns_lookup_realm = false
  udp_preference_limit = 1
[realms]
  WEIR.TEST = {
    kdc = 127.0.0.1:$2
    kdc_listen = 127.0.0.1:$2
    kdc_tcp_listen = 127.0.0.1:$2
    database_name = $1/principals
    key_stash_file = $1/stash
  }
[logging]
  kdc = STDERR
END
  local kerberos=(env "KRB5_CONFIG=$1/krb5.conf" "KRB5_KDC_PROFILE=$1/krb5.conf") query
  quietly "${kerberos[@]}" kdb5_util create -s -P "$(openssl rand -hex 12)"
  for query in 'addprinc -randkey '{hdfs/localhost,HTTP/localhost,'+requires_preauth weir','-maxlife 3s brief'} \
    "ktadd -k $1/hdfs.keytab hdfs/localhost HTTP/localhost" "ktadd -k $1/weir.keytab weir" "ktadd -k $1/brief.keytab brief"; do
    quietly "${kerberos[@]}" kadmin.local -q "$query"
  done
  hdfs_launch secure-kdc
}
