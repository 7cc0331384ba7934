# One Kafka broker that is its own controller. Part of ./run.

kafka_up() {
  [ -f "$dir/kafka/ready" ] || kafka_create
  kafka_start
}

kafka_start() {
  launch kafka "${jvm[@]}" -Xms256m -Xmx768m -cp "$jars/kafka/*" \
    -Dorg.slf4j.simpleLogger.showDateTime=true -Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS \
    -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info \
    kafka.Kafka "$dir/kafka/server.properties"
  await kafka 'Kafka Server started'
}

# certificate NAME OPTION... makes NAME.pem and NAME.key.
certificate() {
  quietly openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 365 -subj "/CN=$1" \
    -keyout "$dir/kafka/$1.key" -out "$dir/kafka/$1.pem" "${@:2}"
}

kafka_create() {
  local d=$dir/kafka password
  rm -rf "$d"
  mkdir -m 700 "$d"
  local signed=(-CA "$d/ca.pem" -CAkey "$d/ca.key" -addext basicConstraints=CA:FALSE)
  certificate ca
  certificate stranger
  certificate server "${signed[@]}" -addext subjectAltName=DNS:localhost
  certificate client "${signed[@]}"
  cat "$d/server.key" "$d/server.pem" >"$d/keystore.pem"
  password=$(openssl rand -hex 12 | tee "$d/password")

  # Clients of the plain and TLS ports may do anything. Others may too, until a resource has an ACL.
  cat >"$d/server.properties" <<END
process.roles=broker,controller
node.id=1
log.dirs=$d/data
listeners=PLAIN://127.0.0.1:$port,TLS://127.0.0.1:$((port + 1)),MUTUAL://127.0.0.1:$((port + 2)),SASL://127.0.0.1:$((port + 3)),CLEAR://127.0.0.1:$((port + 4)),CONTROLLER://127.0.0.1:$((port + 5))
advertised.listeners=PLAIN://localhost:$port,TLS://localhost:$((port + 1)),MUTUAL://localhost:$((port + 2)),SASL://localhost:$((port + 3)),CLEAR://localhost:$((port + 4))
listener.security.protocol.map=PLAIN:PLAINTEXT,TLS:SSL,MUTUAL:SSL,SASL:SASL_SSL,CLEAR:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
inter.broker.listener.name=PLAIN
controller.listener.names=CONTROLLER
controller.quorum.voters=1@127.0.0.1:$((port + 5))
ssl.keystore.type=PEM
ssl.keystore.location=$d/keystore.pem
ssl.truststore.type=PEM
ssl.truststore.location=$d/ca.pem
listener.name.mutual.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_weir="$password";
listener.name.sasl.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.clear.sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.clear.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
super.users=User:ANONYMOUS
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
log.initial.task.delay.ms=1000
log.retention.check.interval.ms=1000
log.segment.delete.delay.ms=1000
log.cleaner.dedupe.buffer.size=4194304
num.network.threads=2
num.io.threads=4
socket.send.buffer.bytes=-1
socket.receive.buffer.bytes=-1
background.threads=2
END
  quietly "${jvm[@]}" $brief -cp "$jars/kafka/*" kafka.tools.StorageTool format -c "$d/server.properties" -t d2Vpci10ZXN0LWNsdXN0ZQ \
    --add-scram "SCRAM-SHA-256=[name=weir,password=$password]" --add-scram "SCRAM-SHA-512=[name=weir,password=$password]"
  touch "$d/ready"
}
