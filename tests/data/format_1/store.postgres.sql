SELECT pg_catalog.set_config('search_path', '', false);
CREATE SCHEMA reporting;
CREATE FUNCTION reporting.as_number(value jsonb) RETURNS numeric
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE WHEN (jsonb_typeof(value) = 'number'::text) THEN (value)::numeric WHEN ((jsonb_typeof(value) = 'string'::text) AND ((value #>> '{}'::text[]) ~ ('^\s*[-+]?([0-9]{1,100}(\.[0-9]{0,100})?|\.[0-9]{1,100})([eE][-+]?[0-9]{1,2})?\s*$'::text COLLATE "C"))) THEN ((value #>> '{}'::text[]))::numeric ELSE NULL::numeric END;
CREATE FUNCTION reporting.as_time(ms bigint) RETURNS timestamp with time zone
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN to_timestamp(((ms)::double precision / (1000)::double precision));
CREATE TABLE public.alarm_events (
    tenant integer NOT NULL,
    partition integer NOT NULL,
    lane integer NOT NULL,
    sequence bigint NOT NULL,
    "time" bigint NOT NULL,
    alarm text NOT NULL COLLATE pg_catalog."C",
    change text NOT NULL,
    snapshot text NOT NULL
);
CREATE TABLE public.alarm_records (
    tenant integer NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    entity text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL COLLATE pg_catalog."C",
    severity text NOT NULL,
    active boolean NOT NULL,
    late boolean NOT NULL,
    backfill boolean NOT NULL,
    start_ts bigint NOT NULL,
    last_ts bigint NOT NULL,
    end_ts bigint,
    acknowledged_ts bigint,
    details text NOT NULL
);
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.api_keys (
    tenant integer NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    hash bytea NOT NULL,
    read_only boolean NOT NULL,
    created bigint NOT NULL
);
CREATE TABLE public.audit_log (
    id bigint NOT NULL,
    tenant integer NOT NULL,
    "time" bigint NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    target text NOT NULL,
    detail text NOT NULL
);
CREATE SEQUENCE public.audit_log_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.audit_log_id_seq OWNED BY public.audit_log.id;
CREATE TABLE public.checkpoints (
    tenant integer NOT NULL,
    partition integer NOT NULL,
    lane integer NOT NULL,
    "time" bigint NOT NULL,
    "position" bigint NOT NULL
);
CREATE TABLE public.command_states (
    tenant integer NOT NULL,
    entity text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL,
    two_way boolean NOT NULL,
    expiry bigint NOT NULL,
    state text NOT NULL,
    open boolean NOT NULL,
    waiting boolean NOT NULL,
    created bigint NOT NULL,
    queued_ts bigint NOT NULL,
    sent_ts bigint,
    delivered_ts bigint,
    answered_ts bigint,
    response text,
    reason text
);
CREATE TABLE public.commands (
    tenant integer NOT NULL,
    entity text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    method text NOT NULL,
    params text NOT NULL,
    follows bigint NOT NULL,
    expiry bigint NOT NULL
);
CREATE TABLE public.connections (
    tenant integer NOT NULL,
    entity text NOT NULL COLLATE pg_catalog."C",
    opened bigint NOT NULL,
    node text NOT NULL COLLATE pg_catalog."C",
    serial bigint NOT NULL,
    replaced boolean NOT NULL
);
CREATE TABLE public.cursors (
    tenant integer NOT NULL,
    partition integer NOT NULL,
    lane integer NOT NULL,
    epoch bigint NOT NULL,
    version bigint NOT NULL,
    progress text NOT NULL,
    writer text COLLATE pg_catalog."C",
    truncated bigint,
    generation integer NOT NULL
);
CREATE TABLE public.dead_letters (
    tenant integer NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    "time" bigint NOT NULL,
    lane integer NOT NULL,
    entity text NOT NULL COLLATE pg_catalog."C",
    reason text NOT NULL,
    cause text NOT NULL,
    revision integer NOT NULL,
    chain text,
    node text,
    arrived bytea NOT NULL,
    at_node bytea
);
CREATE TABLE public.devices (
    tenant integer NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    token_hash bytea,
    profile text NOT NULL COLLATE pg_catalog."C",
    details text NOT NULL,
    created bigint NOT NULL,
    version bigint NOT NULL,
    deleted boolean NOT NULL
);
CREATE TABLE public.hop_marks (
    tenant integer NOT NULL,
    partition integer NOT NULL,
    source integer NOT NULL,
    priority integer NOT NULL,
    sequence bigint NOT NULL
);
CREATE TABLE public.journal (
    tenant integer NOT NULL,
    partition integer NOT NULL,
    lane integer NOT NULL,
    version bigint NOT NULL,
    marks bytea NOT NULL
);
ALTER TABLE ONLY public.journal ALTER COLUMN marks SET COMPRESSION lz4;
CREATE TABLE public.links (
    tenant integer NOT NULL,
    source text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL COLLATE pg_catalog."C",
    target text NOT NULL COLLATE pg_catalog."C",
    customer text COLLATE pg_catalog."C",
    present boolean NOT NULL,
    writer integer NOT NULL,
    sequence bigint NOT NULL
);
CREATE TABLE public.message_ids (
    tenant integer NOT NULL,
    entity text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL,
    lane integer NOT NULL,
    arrival bigint NOT NULL,
    keep_from bigint NOT NULL
);
CREATE TABLE public.meta (
    name text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL
);
CREATE TABLE public.node_counts (
    tenant integer NOT NULL,
    engine text NOT NULL COLLATE pg_catalog."C",
    revision integer NOT NULL,
    "time" bigint NOT NULL,
    counts text NOT NULL
);
CREATE TABLE public.nodes (
    id text NOT NULL COLLATE pg_catalog."C",
    roles text NOT NULL,
    leaving boolean NOT NULL,
    started bigint NOT NULL,
    seen bigint NOT NULL,
    silent boolean NOT NULL
);
CREATE TABLE public.outbox (
    tenant integer NOT NULL,
    partition integer NOT NULL,
    destination text NOT NULL COLLATE pg_catalog."C",
    lane integer NOT NULL,
    sequence bigint NOT NULL,
    entity text NOT NULL COLLATE pg_catalog."C",
    created bigint NOT NULL,
    size integer NOT NULL,
    id text NOT NULL,
    request bytea NOT NULL,
    envelope bytea NOT NULL
);
CREATE TABLE public.outbox_troubles (
    tenant integer NOT NULL,
    partition integer NOT NULL,
    destination text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL,
    since bigint NOT NULL,
    error text NOT NULL
);
CREATE TABLE public.own_timeouts (
    tenant integer NOT NULL,
    entity text NOT NULL COLLATE pg_catalog."C",
    timeout_ms bigint NOT NULL,
    version bigint NOT NULL
);
CREATE TABLE public.partitions (
    tenant integer NOT NULL,
    partition integer NOT NULL,
    assignee text COLLATE pg_catalog."C",
    owner text COLLATE pg_catalog."C",
    revision integer NOT NULL,
    tenant_version bigint NOT NULL,
    trouble text,
    moves bigint NOT NULL
);
CREATE TABLE public.presence_verdicts (
    tenant integer NOT NULL,
    partition integer NOT NULL,
    entity text NOT NULL COLLATE pg_catalog."C",
    active boolean NOT NULL,
    heard bigint NOT NULL,
    outside bigint NOT NULL
);
CREATE TABLE public.profiles (
    tenant integer NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    settings text NOT NULL
);
CREATE TABLE public.propagated_alarms (
    tenant integer NOT NULL,
    entity text NOT NULL COLLATE pg_catalog."C",
    alarm text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.provisioning_keys (
    tenant integer NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    key_hash bytea NOT NULL,
    secret_hash bytea NOT NULL,
    profile text NOT NULL COLLATE pg_catalog."C",
    creates boolean NOT NULL,
    gateways boolean NOT NULL,
    created bigint NOT NULL
);
CREATE TABLE public.readings (
    ts bigint NOT NULL,
    arrival bigint NOT NULL,
    sequence bigint NOT NULL,
    tenant integer NOT NULL,
    entity text NOT NULL COLLATE pg_catalog."C",
    body jsonb NOT NULL
);
CREATE TABLE public.repair_rows (
    tenant integer NOT NULL,
    partition integer NOT NULL,
    entity text NOT NULL COLLATE pg_catalog."C",
    arrival bigint NOT NULL,
    sequence bigint NOT NULL,
    ts bigint NOT NULL
);
CREATE TABLE public.repairs (
    tenant integer NOT NULL,
    partition integer NOT NULL,
    repair bigint NOT NULL,
    tally text NOT NULL
);
CREATE TABLE public.revisions (
    tenant integer NOT NULL,
    revision integer NOT NULL,
    chains text NOT NULL,
    note text NOT NULL,
    created bigint NOT NULL
);
CREATE TABLE public.secrets (
    tenant integer NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    sealed bytea NOT NULL,
    updated bigint NOT NULL
);
CREATE TABLE public.shadow_calls (
    tenant integer NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    "time" bigint NOT NULL,
    entity text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    destination text NOT NULL,
    chain text,
    node text,
    request text NOT NULL
);
CREATE TABLE public.shared_changes (
    tenant integer NOT NULL,
    entity text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    "time" bigint NOT NULL,
    sequence bigint NOT NULL,
    value text
);
CREATE TABLE public.sightings (
    tenant integer NOT NULL,
    partition integer NOT NULL,
    number bigint NOT NULL,
    via text NOT NULL COLLATE pg_catalog."C",
    heard bytea NOT NULL
);
CREATE TABLE public.sql_readers (
    tenant integer NOT NULL,
    role text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.state (
    tenant integer NOT NULL,
    partition integer NOT NULL,
    entity text NOT NULL COLLATE pg_catalog."C",
    slot text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL
);
CREATE TABLE public.tenant_attributes (
    tenant integer NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL,
    "time" bigint NOT NULL
);
CREATE TABLE public.tenants (
    id integer NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    settings text NOT NULL,
    topics text NOT NULL,
    secret bytea NOT NULL,
    revision integer NOT NULL,
    high_paused boolean NOT NULL,
    normal_paused boolean NOT NULL,
    orders text NOT NULL,
    deleting boolean NOT NULL,
    created bigint NOT NULL,
    version bigint NOT NULL,
    devices_version bigint NOT NULL
);
CREATE SEQUENCE public.tenants_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.tenants_id_seq OWNED BY public.tenants.id;
CREATE TABLE public.timers (
    tenant integer NOT NULL,
    entity text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    partition integer NOT NULL,
    lane integer NOT NULL,
    due bigint NOT NULL,
    sequence bigint NOT NULL,
    envelope bytea NOT NULL
);
CREATE TABLE public.traced_runs (
    tenant integer NOT NULL,
    trace bigint NOT NULL,
    partition integer NOT NULL,
    number integer NOT NULL,
    "time" bigint NOT NULL,
    run text NOT NULL
);
CREATE VIEW reporting.tenants WITH (security_barrier='true') AS
 SELECT t.id,
    t.name
   FROM public.tenants t
  WHERE ((NOT t.deleting) AND (has_table_privilege(('public.readings'::regclass)::oid, 'SELECT'::text) OR (t.id IN ( SELECT sql_readers.tenant
           FROM public.sql_readers
          WHERE (sql_readers.role = (CURRENT_USER)::text)))));
CREATE VIEW reporting._entities AS
 SELECT t.name AS tenant,
    d.kind,
    d.device,
    d.tenant AS tenant_id,
    d.name AS entity,
    d.profile,
    d.details,
    d.created,
    d.deleted
   FROM reporting.tenants t,
    LATERAL ( SELECT devices.tenant,
            devices.name,
            devices.token_hash,
            devices.profile,
            devices.details,
            devices.created,
            devices.version,
            devices.deleted,
                CASE
                    WHEN (strpos(devices.name, chr(31)) > 0) THEN split_part(devices.name, chr(31), 1)
                    ELSE 'device'::text
                END AS kind,
            substr(devices.name, (strpos(devices.name, chr(31)) + 1)) AS device
           FROM public.devices
          WHERE (devices.tenant = t.id)) d;
CREATE VIEW reporting.alarms WITH (security_barrier='true') AS
 SELECT e.tenant,
    e.kind,
    e.device,
    a.id,
    a.type,
    a.severity,
    a.active,
    a.late,
    a.start_ts,
    reporting.as_time(a.start_ts) AS start_time,
    reporting.as_time(a.end_ts) AS end_time,
    reporting.as_time(a.acknowledged_ts) AS acknowledged_time,
    (a.details)::json AS details
   FROM (reporting._entities e
     JOIN public.alarm_records a ON (((a.tenant = e.tenant_id) AND (a.entity = e.entity))));
CREATE VIEW reporting.devices WITH (security_barrier='true') AS
 SELECT e.tenant,
    e.kind,
    e.device,
    e.profile,
    COALESCE(((replace(replace(e.details, '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text))::jsonb ->> 'label'::text), ''::text) AS label,
    substr(l.customer, (strpos(l.customer, chr(31)) + 1)) AS customer,
    reporting.as_time(e.created) AS created
   FROM (reporting._entities e
     LEFT JOIN public.links l ON ((((l.tenant = e.tenant_id) AND (l.source = e.entity) AND (l.type = ''::text) AND (l.target = ''::text)) AND l.present)))
  WHERE (NOT e.deleted);
CREATE VIEW reporting.latest WITH (security_barrier='true') AS
 SELECT e.tenant,
    e.kind,
    e.device,
    w.key,
    r.ts,
    reporting.as_time(r.ts) AS "time",
    r.value,
    reporting.as_number(r.value) AS number,
    (r.value #>> '{}'::text[]) AS text,
        CASE
            WHEN (jsonb_typeof(r.value) = 'boolean'::text) THEN (r.value)::boolean
            ELSE NULL::boolean
        END AS "boolean"
   FROM (((reporting._entities e
     CROSS JOIN LATERAL ( SELECT k.key,
            max(((k.value ->> 0))::bigint) AS floor,
            max(((k.value ->> 1))::bigint) AS ceiling
           FROM public.state s,
            LATERAL jsonb_each((s.value)::jsonb) k(key, value)
          WHERE ((s.tenant = e.tenant_id) AND (s.entity = e.entity) AND (s.slot = ANY (ARRAY['keys:normal'::text, 'keys:high'::text])) AND (s.partition = ANY (ARRAY( SELECT partitions.partition
                   FROM public.partitions
                  WHERE (partitions.tenant = e.tenant_id)))))
          GROUP BY k.key) w)
     CROSS JOIN LATERAL ( SELECT LEAST(readings.ts, readings.arrival) AS "time"
           FROM public.readings
          WHERE ((readings.tenant = e.tenant_id) AND (readings.entity = e.entity) AND ((readings.ts >= w.floor) AND (readings.ts <= w.ceiling)) AND (readings.body ? w.key))
          ORDER BY readings.ts DESC
         LIMIT 1) newest)
     CROSS JOIN LATERAL ( SELECT readings.ts,
            (readings.body -> w.key) AS value
           FROM public.readings
          WHERE ((readings.tenant = e.tenant_id) AND (readings.entity = e.entity) AND ((readings.ts >= newest."time") AND (readings.ts <= w.ceiling)) AND (readings.body ? w.key))
          ORDER BY LEAST(readings.ts, readings.arrival) DESC, readings.arrival DESC, readings.sequence DESC
         LIMIT 1) r)
  WHERE (NOT e.deleted);
CREATE VIEW reporting.telemetry WITH (security_barrier='true') AS
 SELECT e.tenant,
    e.kind,
    e.device,
    v.key,
    r.ts,
    reporting.as_time(r.ts) AS "time",
    v.value,
    reporting.as_number(v.value) AS number,
    (v.value #>> '{}'::text[]) AS text,
        CASE
            WHEN (jsonb_typeof(v.value) = 'boolean'::text) THEN (v.value)::boolean
            ELSE NULL::boolean
        END AS "boolean"
   FROM (((reporting._entities e
     JOIN public.readings r ON (((r.tenant = e.tenant_id) AND (r.entity = e.entity))))
     CROSS JOIN LATERAL ( SELECT array_agg(key.key) AS keys
           FROM public.readings later,
            LATERAL jsonb_object_keys(later.body) key(key)
          WHERE (((later.tenant = r.tenant) AND (later.entity = r.entity) AND (later.ts = r.ts)) AND (ROW(later.arrival, later.sequence) > ROW(r.arrival, r.sequence)))) rewritten)
     CROSS JOIN LATERAL jsonb_each(COALESCE((r.body - rewritten.keys), r.body)) v(key, value));
ALTER TABLE ONLY public.audit_log ALTER COLUMN id SET DEFAULT nextval('public.audit_log_id_seq'::regclass);
ALTER TABLE ONLY public.tenants ALTER COLUMN id SET DEFAULT nextval('public.tenants_id_seq'::regclass);
INSERT INTO public.alarm_events VALUES (1, 1, 0, 3, 1800000001814, 'ba252bc9ba9b3e2aa01f85a86883d386', 'created', '["ba252bc9ba9b3e2aa01f85a86883d386","boiler","Overheat","critical",true,false,true,1000,1000,null,null,"{\"t\": \"0123\"}"]');
INSERT INTO public.alarm_records VALUES (1, 'ba252bc9ba9b3e2aa01f85a86883d386', 'boiler', 'Overheat', 'critical', true, false, true, 1000, 2000, NULL, NULL, '{"t": 9007199254740993}');
INSERT INTO public.alembic_version VALUES ('1');
INSERT INTO public.api_keys VALUES (1, 'default', '\x5aa81f112f645293db8b93cd902bfefc7b8f4184115bcc58e1ba24611778c349', false, 1800000001068);
INSERT INTO public.audit_log VALUES (1, 1, 1800000001129, 'admin', 'tenant.create', 'acme', '');
INSERT INTO public.audit_log VALUES (2, 1, 1800000001315, 'key:default', 'chain.push', 'main', 'revision 2');
INSERT INTO public.audit_log VALUES (3, 1, 1800000001411, 'key:default', 'device.put', 'boiler', 'token, label');
INSERT INTO public.audit_log VALUES (4, 1, 1800000001471, 'key:default', 'asset.put', 'hall', '');
INSERT INTO public.audit_log VALUES (5, 1, 1800000001537, 'key:default', 'relation.put', 'asset:hall Contains device:boiler', '');
INSERT INTO public.audit_log VALUES (6, 1, 1800000001635, 'key:default', 'secret.set', 'hook', '');
INSERT INTO public.audit_log VALUES (7, 1, 1800000001681, 'key:default', 'secret.set', 'key', '');
INSERT INTO public.audit_log VALUES (8, 1, 1800000001749, 'key:default', 'command.send', 'boiler', 'vent, with the id 5874a1d8b309f1123c95ee88a51eb9c7');
INSERT INTO public.audit_log VALUES (9, 1, 1800000001927, 'key:default', 'lane.pause', 'high', '');
INSERT INTO public.audit_log VALUES (10, 1, 1800000001991, 'key:default', 'lane.pause', 'normal', '');
INSERT INTO public.command_states VALUES (1, 'boiler', '5874a1d8b309f1123c95ee88a51eb9c7', 1, false, 1800086401744, 'queued', true, true, 1800000001744, 1800000001749, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.commands VALUES (1, 'boiler', '5874a1d8b309f1123c95ee88a51eb9c7', 'vent', 'null', 0, 1800086401744);
INSERT INTO public.cursors VALUES (1, 0, 0, 1800000001226000, 0, '{}', 'node-674c6666', NULL, 0);
INSERT INTO public.cursors VALUES (1, 0, 1, 1800000001226000, 0, '{}', 'node-674c6666', NULL, 0);
INSERT INTO public.cursors VALUES (1, 1, 0, 1800000001230000, 2, '{"offset":7,"counts":{"normal.done":5,"normal.dead":1,"normal.delayed":1},"sequence":11,"time":1800000001860}', 'node-674c6666', NULL, 0);
INSERT INTO public.cursors VALUES (1, 1, 1, 1800000001230000, 1, '{"offset":1,"counts":{"high.done":1},"sequence":1,"time":1800000001752}', 'node-674c6666', NULL, 0);
INSERT INTO public.dead_letters VALUES (1, '000000000009970b116cd9badcdacdc2', 1800000001838, 0, 'boiler', 'failed', 'line 1: TypeError: cannot read property ''such'' of undefined', 2, 'main', 'fail', '\xc3013aaf45a221497dc8066f646402e6dbe285e36800107b2274223a20317d00', '\xc3013aaf45a221497dc8066f646402e6dbe285e36800107b2274223a20317d02000000000002567b227265766973696f6e223a322c22636861696e223a226d61696e222c226e6f6465223a226661696c227d0240d407e4828ac2d48da9fc88f5d52bd6883fa9fbbe72162b7d3beb5f64209e2ebd');
INSERT INTO public.devices VALUES (1, 'boiler', '\x1dea418a209f81da118b24078d4b2bc7593befd18926b73cf049d0f3359a850c', 'default', '{"label":"Größe"}', 1800000001411, 1800000001413, false);
INSERT INTO public.devices VALUES (1, 'assethall', NULL, 'default', '{}', 1800000001471, 1800000001471, false);
INSERT INTO public.journal VALUES (1, 1, 0, 0, '\x81b0766572646963743a4f7665726865617481a6626f696c657292cd03e8cf000001a3185c56f3');
INSERT INTO public.journal VALUES (1, 1, 0, 1, '\x81b0766572646963743a4f7665726865617481a6626f696c657292cd07d0cf000001a3185c56f3');
INSERT INTO public.links VALUES (1, 'assethall', 'Contains', 'boiler', NULL, true, -1, 1800000001537);
INSERT INTO public.message_ids VALUES (1, 'boiler', 'first', 'seen', 0, 1800000001779, 1800000001779);
INSERT INTO public.meta VALUES ('format', '1');
INSERT INTO public.meta VALUES ('readable_from', '1');
INSERT INTO public.meta VALUES ('oldest_release', '0.1.0');
INSERT INTO public.node_counts VALUES (1, 'node-674c6666', 2, 1800000002138, '[{"chain":"main","node":"route","calls":6,"failures":0,"seconds":0.00002463699638610706},{"chain":"main","node":"keep","calls":1,"failures":0,"seconds":0.00005883999983780086},{"chain":"main","node":"save","calls":2,"failures":0,"seconds":0.00004879200059804134},{"chain":"main","node":"seen","calls":2,"failures":0,"seconds":0.00004569500015350059},{"chain":"main","node":"hot","calls":2,"failures":0,"seconds":0.017808362999858218},{"chain":"main","node":"raise","calls":2,"failures":0,"seconds":0.00024425899937341455},{"chain":"main","node":"wait","calls":1,"failures":0,"seconds":0.00028460300018195994},{"chain":"main","node":"call","calls":1,"failures":0,"seconds":0.00036172799991618376},{"chain":"main","node":"fail","calls":1,"failures":1,"seconds":0.0004732569996122038}]');
INSERT INTO public.outbox VALUES (1, 1, '${secret:hook}', 0, 8, 'boiler', 1800000001837, 279, '19f1f97071c3468cbb6f2c5076f67a49', '\x95a468747470950a101e01ce0001518082a4626f647991a87b2274223a20317da8626173655f75726c93a0a4686f6f6ba082a5582d4b657993a0a36b6579a0ac436f6e74656e742d5479706591b06170706c69636174696f6e2f6a736f6e84a66d6574686f64a4504f5354a6666f726d6174a474657874a6616e73776572a4626f6479b0616e737765725f62797465735f6d6178ce00040000', '\xc3013aaf45a221497dc808686f6f6b02e6dbe285e36800107b2274223a20317d02000000000002687b227265766973696f6e223a322c22636861696e223a226d61696e222c226e6f6465223a2263616c6c222c22686f7073223a317d0240b14468e1c67cf293c40bed48887e95db482c1887ad0764f841ebdbada3149df6');
INSERT INTO public.partitions VALUES (1, 0, 'node-674c6666', NULL, 2, 1800000001997, NULL, 3);
INSERT INTO public.partitions VALUES (1, 1, 'node-674c6666', NULL, 2, 1800000001997, NULL, 3);
INSERT INTO public.readings VALUES (1000, 1800000001779, 2, 1, 'boiler', '{"t": "0123"}');
INSERT INTO public.readings VALUES (2000, 1800000001779, 6, 1, 'boiler', '{"t": 9007199254740993}');
INSERT INTO public.revisions VALUES (1, 1, '{"main":"name: main\ndescription: Stores telemetry and attributes.\nstart: route\nnodes:\n  route: {type: type_switch, next: {telemetry: save, attributes: keep}}\n  save: {type: save_telemetry}\n  keep: {type: save_attributes}\n"}', 'the default chain', 1800000001068);
INSERT INTO public.revisions VALUES (1, 2, '{"main":"name: main\nstart: route\nnodes:\n  route:\n    type: type_switch\n    next: {telemetry: save, attributes: keep, slow: wait, hook: call, odd: fail}\n  keep: {type: save_attributes}\n  save: {type: save_telemetry, next: [seen, hot]}\n  seen: {type: counter}\n  hot: {type: filter, script: return msg.t > 100, next: {true: raise, false: clear}}\n  raise: {type: create_alarm, alarm: Overheat}\n  clear: {type: clear_alarm, alarm: Overheat}\n  wait: {type: delay, seconds: 600, next: waited}\n  waited: {type: counter}\n  call:\n    type: call_http\n    url: \"${secret:hook}\"\n    headers: {X-Key: \"${secret:key}\"}\n    next: called\n  called: {type: counter}\n  fail: {type: filter, script: return msg.no.such}\n"}', '', 1800000001320);
INSERT INTO public.secrets VALUES (1, 'hook', '\xf3b3363feaf423b28beecdf93a42890a66b9b1d248dc9165b1839a765914af1d3dd62ca5aeda9b2d130b7b0fd527f449facc', 1800000001589);
INSERT INTO public.secrets VALUES (1, 'key', '\xe3a669125f73df9554235bdaa68d1c520bc6243603cb7a7a42a79f65d15c90593bf18b443a4db0', 1800000001677);
INSERT INTO public.state VALUES (1, 1, 'boiler', 'commands', '[1,1,[1]]');
INSERT INTO public.state VALUES (1, 1, 'boiler', 'command:1', '[["5874a1d8b309f1123c95ee88a51eb9c7",1,false,1800086401744,"queued",true,true,1800000001744,1800000001749,null,null,null,null,null],{}]');
INSERT INTO public.state VALUES (1, 1, 'boiler', 'keys:normal', '{"t":[1000,3601000]}');
INSERT INTO public.state VALUES (1, 1, 'boiler', 'counter:seen', '2');
INSERT INTO public.state VALUES (1, 1, 'boiler', 'alarm:Overheat', '["ba252bc9ba9b3e2aa01f85a86883d386","boiler","Overheat","critical",true,false,true,1000,2000,null,null,"{\"t\": 9007199254740993}"]');
INSERT INTO public.state VALUES (1, 1, 'boiler', 'attribute:client:model', '["\"B7\"",1800000001779,1800000001779]');
INSERT INTO public.tenants VALUES (1, 'acme', '{"partitions":2,"weight":1,"normal_share":0.2,"levels":{},"high":{"backlog_max":null,"when_full":"reject","ttl_s":null,"tenant_rate_per_s":null,"device_rate_per_s":null},"normal":{"backlog_max":null,"when_full":"reject","ttl_s":null,"tenant_rate_per_s":null,"device_rate_per_s":null},"idempotency_window_s":86400,"dead_letter_retention_s":null,"telemetry_retention_s":null,"outbox_max":100000,"feed":false,"shadow":false,"script_time_limit_ms":500,"script_memory_limit_mb":32,"isolate_scripts":false}', '{"0":"0d7df18852c94905ad63d42472d39e77","1":"e11789dad4d94b5d92efd91eb67ee9ba"}', '\x7838aef434e870338d4891d8a8e3bbde4761a08e62e6766cf7dd9d58e7c2dce7', 2, true, true, '{}', false, 1800000001068, 1800000001997, 1800000001537);
INSERT INTO public.timers VALUES (1, 'boiler', 'command:1', 1, 1, 1800086401744, 0, '\xc3013aaf45a221497dc820636f6d6d616e645f70726f6772657373aadbe285e368aadbe285e368125a7b226e756d626572223a312c2273746570223a2265787069726564222c22726573706f6e7365223a6e756c6c7d020000000000000240a96f434843c6eb5958fa0384f9068564d0ccc687532d2c13892406ee1e731d04');
INSERT INTO public.timers VALUES (1, 'boiler', 'node:e30d7875e685f60aa5ddf4800024099d', 1, 0, 1800000601836, 7, '\xc3013aaf45a221497dc808736c6f7702e6dbe285e36800107b2274223a20317d0200000000000292017b227265766973696f6e223a322c22636861696e223a226d61696e222c226e6f6465223a2277616974222c2272656c6174696f6e223a2273756363657373222c22686f7073223a317d02406f592f90ccc2fb740335d1d7c5bfb2dc8138d28f14d93ef216c3bbee2a100f98');
INSERT INTO public.timers VALUES (1, 'boiler', 'delay:4748ce2bf34d3d67b8113f629b62c2cb', 1, 0, 1800000601779, 10, '\xc3013aaf45a221497dc81274656c656d65747279904ee6dbe285e36800107b2274223a20357d020002e6faab86e3680000000000');
SELECT pg_catalog.setval('public.audit_log_id_seq', 10, true);
SELECT pg_catalog.setval('public.tenants_id_seq', 1, true);
ALTER TABLE ONLY public.alarm_events
    ADD CONSTRAINT alarm_events_pkey PRIMARY KEY (tenant, partition, lane, sequence);
ALTER TABLE ONLY public.alarm_records
    ADD CONSTRAINT alarm_records_pkey PRIMARY KEY (tenant, id);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.api_keys
    ADD CONSTRAINT api_keys_pkey PRIMARY KEY (tenant, name);
ALTER TABLE ONLY public.audit_log
    ADD CONSTRAINT audit_log_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.checkpoints
    ADD CONSTRAINT checkpoints_pkey PRIMARY KEY (tenant, partition, lane, "time");
ALTER TABLE ONLY public.command_states
    ADD CONSTRAINT command_states_pkey PRIMARY KEY (tenant, entity, id);
ALTER TABLE ONLY public.commands
    ADD CONSTRAINT commands_pkey PRIMARY KEY (tenant, entity, id);
ALTER TABLE ONLY public.connections
    ADD CONSTRAINT connections_pkey PRIMARY KEY (tenant, entity, opened, node, serial);
ALTER TABLE ONLY public.cursors
    ADD CONSTRAINT cursors_pkey PRIMARY KEY (tenant, partition, lane);
ALTER TABLE ONLY public.dead_letters
    ADD CONSTRAINT dead_letters_pkey PRIMARY KEY (tenant, id);
ALTER TABLE ONLY public.devices
    ADD CONSTRAINT devices_pkey PRIMARY KEY (tenant, name);
ALTER TABLE ONLY public.devices
    ADD CONSTRAINT devices_token_hash_key UNIQUE (token_hash);
ALTER TABLE ONLY public.hop_marks
    ADD CONSTRAINT hop_marks_pkey PRIMARY KEY (tenant, partition, source, priority);
ALTER TABLE ONLY public.journal
    ADD CONSTRAINT journal_pkey PRIMARY KEY (tenant, partition, lane, version);
ALTER TABLE ONLY public.links
    ADD CONSTRAINT links_pkey PRIMARY KEY (tenant, source, type, target);
ALTER TABLE ONLY public.message_ids
    ADD CONSTRAINT message_ids_pkey PRIMARY KEY (tenant, entity, id);
ALTER TABLE ONLY public.meta
    ADD CONSTRAINT meta_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.node_counts
    ADD CONSTRAINT node_counts_pkey PRIMARY KEY (tenant, engine);
ALTER TABLE ONLY public.nodes
    ADD CONSTRAINT nodes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (tenant, partition, destination, lane, sequence);
ALTER TABLE ONLY public.outbox_troubles
    ADD CONSTRAINT outbox_troubles_pkey PRIMARY KEY (tenant, partition, destination);
ALTER TABLE ONLY public.own_timeouts
    ADD CONSTRAINT own_timeouts_pkey PRIMARY KEY (tenant, entity);
ALTER TABLE ONLY public.partitions
    ADD CONSTRAINT partitions_pkey PRIMARY KEY (tenant, partition);
ALTER TABLE ONLY public.presence_verdicts
    ADD CONSTRAINT presence_verdicts_pkey PRIMARY KEY (tenant, partition, entity);
ALTER TABLE ONLY public.profiles
    ADD CONSTRAINT profiles_pkey PRIMARY KEY (tenant, name);
ALTER TABLE ONLY public.propagated_alarms
    ADD CONSTRAINT propagated_alarms_pkey PRIMARY KEY (tenant, entity, alarm);
ALTER TABLE ONLY public.provisioning_keys
    ADD CONSTRAINT provisioning_keys_key_hash_key UNIQUE (key_hash);
ALTER TABLE ONLY public.provisioning_keys
    ADD CONSTRAINT provisioning_keys_pkey PRIMARY KEY (tenant, name);
ALTER TABLE ONLY public.repair_rows
    ADD CONSTRAINT repair_rows_pkey PRIMARY KEY (tenant, partition, entity, arrival, sequence, ts);
ALTER TABLE ONLY public.repairs
    ADD CONSTRAINT repairs_pkey PRIMARY KEY (tenant, partition);
ALTER TABLE ONLY public.revisions
    ADD CONSTRAINT revisions_pkey PRIMARY KEY (tenant, revision);
ALTER TABLE ONLY public.secrets
    ADD CONSTRAINT secrets_pkey PRIMARY KEY (tenant, name);
ALTER TABLE ONLY public.shadow_calls
    ADD CONSTRAINT shadow_calls_pkey PRIMARY KEY (tenant, id);
ALTER TABLE ONLY public.shared_changes
    ADD CONSTRAINT shared_changes_pkey PRIMARY KEY (tenant, entity, key);
ALTER TABLE ONLY public.sightings
    ADD CONSTRAINT sightings_pkey PRIMARY KEY (tenant, partition, number);
ALTER TABLE ONLY public.sql_readers
    ADD CONSTRAINT sql_readers_pkey PRIMARY KEY (tenant);
ALTER TABLE ONLY public.sql_readers
    ADD CONSTRAINT sql_readers_role_key UNIQUE (role);
ALTER TABLE ONLY public.state
    ADD CONSTRAINT state_pkey PRIMARY KEY (tenant, partition, entity, slot);
ALTER TABLE ONLY public.tenant_attributes
    ADD CONSTRAINT tenant_attributes_pkey PRIMARY KEY (tenant, key);
ALTER TABLE ONLY public.tenants
    ADD CONSTRAINT tenants_name_key UNIQUE (name);
ALTER TABLE ONLY public.tenants
    ADD CONSTRAINT tenants_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.timers
    ADD CONSTRAINT timers_pkey PRIMARY KEY (tenant, entity, name);
ALTER TABLE ONLY public.traced_runs
    ADD CONSTRAINT traced_runs_pkey PRIMARY KEY (tenant, trace, partition, number);
CREATE INDEX alarm_events_by_alarm ON public.alarm_events USING btree (tenant, alarm, sequence);
CREATE INDEX alarms_active ON public.alarm_records USING btree (tenant, active, start_ts, id) WHERE (active = true);
CREATE INDEX alarms_by_entity ON public.alarm_records USING btree (tenant, entity, start_ts, id);
CREATE INDEX alarms_by_severity ON public.alarm_records USING btree (tenant, severity, start_ts, id);
CREATE INDEX alarms_by_time ON public.alarm_records USING btree (tenant, start_ts, id);
CREATE INDEX alarms_by_type ON public.alarm_records USING btree (tenant, type, start_ts, id);
CREATE INDEX alarms_late ON public.alarm_records USING btree (tenant, late, start_ts, id) WHERE (late = true);
CREATE INDEX audit_log_by_tenant ON public.audit_log USING btree (tenant, id);
CREATE INDEX commands_by_expiry ON public.commands USING btree (expiry);
CREATE INDEX commands_by_time ON public.command_states USING btree (tenant, entity, created, number, id);
CREATE INDEX commands_waiting ON public.command_states USING btree (tenant, waiting, entity);
CREATE INDEX connections_by_node ON public.connections USING btree (node, replaced);
CREATE INDEX dead_letters_by_entity ON public.dead_letters USING btree (tenant, entity, "time", id);
CREATE INDEX dead_letters_by_time ON public.dead_letters USING btree (tenant, "time", id);
CREATE INDEX devices_by_version ON public.devices USING btree (tenant, version, name);
CREATE INDEX links_by_customer ON public.links USING btree (tenant, customer, source);
CREATE INDEX links_by_target ON public.links USING btree (tenant, target, type, source);
CREATE INDEX links_by_writer ON public.links USING btree (tenant, writer, sequence, source, type, target);
CREATE INDEX message_ids_by_age ON public.message_ids USING btree (tenant, keep_from) WHERE (keep_from IS NOT NULL);
CREATE INDEX own_timeouts_by_version ON public.own_timeouts USING btree (tenant, version, entity);
CREATE INDEX readings_by_time ON public.readings USING btree (tenant, entity, ts);
CREATE INDEX shadow_calls_by_time ON public.shadow_calls USING btree (tenant, "time", id);
CREATE INDEX shared_changes_by_time ON public.shared_changes USING btree (tenant, "time", entity, key);
CREATE INDEX timers_by_due ON public.timers USING btree (tenant, partition, lane, due, sequence) WHERE (due IS NOT NULL);
CREATE INDEX traced_runs_by_time ON public.traced_runs USING btree (tenant, trace, "time", partition, number);
GRANT USAGE ON SCHEMA reporting TO PUBLIC;
GRANT SELECT ON TABLE reporting.tenants TO PUBLIC;
GRANT SELECT ON TABLE reporting.alarms TO PUBLIC;
GRANT SELECT ON TABLE reporting.devices TO PUBLIC;
GRANT SELECT ON TABLE reporting.latest TO PUBLIC;
GRANT SELECT ON TABLE reporting.telemetry TO PUBLIC;
