"""A node's settings. Each field is a flag of `headway serve` and a HEADWAY_ variable."""

from typing import Annotated

from msgspec import Meta, Struct


class Settings(Struct, frozen=True, kw_only=True):
    data_dir: Annotated[str, Meta(description="Where the embedded set-up keeps its files.")] = (
        "headway-data"
    )
    host: Annotated[str, Meta(description="The address to listen on.")] = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535, description="The HTTP port; 0 picks one.")] = 8080
    mqtt_port: Annotated[int, Meta(ge=0, le=65535, description="The MQTT port; 0 picks one.")] = (
        1883
    )
    mqtt_tls_port: Annotated[
        int, Meta(ge=0, le=65535, description="The port of MQTT over TLS, given a certificate.")
    ] = 8883
    tls_certificate: Annotated[str, Meta(description="A PEM certificate chain for MQTT.")] = ""
    tls_key: Annotated[str, Meta(description="The PEM key of that certificate.")] = ""
    metrics_port: Annotated[
        int, Meta(ge=0, le=65535, description="The port of /metrics; 0 picks one.")
    ] = 9464
    admin_token: Annotated[
        str, Meta(description="The admin's bearer token. The embedded set-up makes its own.")
    ] = ""
    roles: Annotated[str, Meta(description="ingress, engine, or both.")] = "ingress,engine"
    database: Annotated[str, Meta(description="PostgreSQL's URL (postgresql://...).")] = ""
    kafka: Annotated[str, Meta(description="Kafka's bootstrap servers.")] = ""
    kafka_property: Annotated[
        tuple[str, ...], Meta(description="A librdkafka property as name=value, for every client.")
    ] = ()
    kafka_properties_file: Annotated[
        str, Meta(description="A file of librdkafka properties, one name=value a line.")
    ] = ""
    topic_prefix: Annotated[str, Meta(description="Starts every topic and group name.")] = "headway"
    replication_factor: Annotated[
        int, Meta(ge=0, description="Replicas of new topics; 0 takes up to 3, by the brokers.")
    ] = 0
    min_insync_replicas: Annotated[
        int, Meta(ge=0, description="For new topics; 0 takes a majority of the replicas.")
    ] = 0
    create_topics: Annotated[
        bool, Meta(description="Create and delete topics; off where an operator does that.")
    ] = True
    secrets_key: Annotated[
        str, Meta(description="Encrypts tenants' secrets. The embedded set-up makes its own.")
    ] = ""
    allow_destination: Annotated[
        tuple[str, ...],
        Meta(description="A private network or host that chains may call, such as 10.1.0.0/16."),
    ] = ()
    group_timeout_s: Annotated[
        float, Meta(gt=0, description="Silence after which an engine counts as dead.")
    ] = 6
    trim_grace_s: Annotated[
        float, Meta(ge=0, description="How long the log keeps what is committed.")
    ] = 72 * 3600
    audit_retention_s: Annotated[
        float, Meta(gt=0, description="How long the audit log keeps an entry.")
    ] = 90 * 86_400
    drain_timeout_s: Annotated[
        float, Meta(gt=0, description="How long a stop may take to finish and commit.")
    ] = 20
    throughput: Annotated[
        int, Meta(ge=1, description="The most messages that an actor handles in one turn.")
    ] = 256
    cached_entities: Annotated[
        int, Meta(ge=1, description="Devices whose state an engine keeps in memory.")
    ] = 200_000

    def has_role(self, role: str) -> bool:
        return self.roles == "both" or role in self.roles.replace(" ", "").split(",")
