BEGIN TRANSACTION;
CREATE TABLE alarm_events (
	tenant INTEGER NOT NULL, 
	partition INTEGER NOT NULL, 
	lane INTEGER NOT NULL, 
	sequence BIGINT NOT NULL, 
	time BIGINT NOT NULL, 
	alarm TEXT NOT NULL, 
	change TEXT NOT NULL, 
	snapshot TEXT NOT NULL, 
	PRIMARY KEY (tenant, partition, lane, sequence)
);
INSERT INTO "alarm_events" VALUES(1,1,0,3,1800000001814,'ba252bc9ba9b3e2aa01f85a86883d386','created','["ba252bc9ba9b3e2aa01f85a86883d386","boiler","Overheat","critical",true,false,true,1000,1000,null,null,"{\"t\": \"0123\"}"]');
CREATE TABLE alarm_records (
	tenant INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	entity TEXT NOT NULL, 
	type TEXT NOT NULL, 
	severity TEXT NOT NULL, 
	active BOOLEAN NOT NULL, 
	late BOOLEAN NOT NULL, 
	backfill BOOLEAN NOT NULL, 
	start_ts BIGINT NOT NULL, 
	last_ts BIGINT NOT NULL, 
	end_ts BIGINT, 
	acknowledged_ts BIGINT, 
	details TEXT NOT NULL, 
	PRIMARY KEY (tenant, id)
);
INSERT INTO "alarm_records" VALUES(1,'ba252bc9ba9b3e2aa01f85a86883d386','boiler','Overheat','critical',1,0,1,1000,2000,NULL,NULL,'{"t": 9007199254740993}');
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('1');
CREATE TABLE api_keys (
	tenant INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	hash BLOB NOT NULL, 
	read_only BOOLEAN NOT NULL, 
	created BIGINT NOT NULL, 
	PRIMARY KEY (tenant, name)
);
INSERT INTO "api_keys" VALUES(1,'default',X'5AA81F112F645293DB8B93CD902BFEFC7B8F4184115BCC58E1BA24611778C349',0,1800000001068);
CREATE TABLE audit_log (
	id INTEGER NOT NULL, 
	tenant INTEGER NOT NULL, 
	time BIGINT NOT NULL, 
	actor TEXT NOT NULL, 
	action TEXT NOT NULL, 
	target TEXT NOT NULL, 
	detail TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "audit_log" VALUES(1,1,1800000001129,'admin','tenant.create','acme','');
INSERT INTO "audit_log" VALUES(2,1,1800000001315,'key:default','chain.push','main','revision 2');
INSERT INTO "audit_log" VALUES(3,1,1800000001411,'key:default','device.put','boiler','token, label');
INSERT INTO "audit_log" VALUES(4,1,1800000001471,'key:default','asset.put','hall','');
INSERT INTO "audit_log" VALUES(5,1,1800000001537,'key:default','relation.put','asset:hall Contains device:boiler','');
INSERT INTO "audit_log" VALUES(6,1,1800000001635,'key:default','secret.set','hook','');
INSERT INTO "audit_log" VALUES(7,1,1800000001681,'key:default','secret.set','key','');
INSERT INTO "audit_log" VALUES(8,1,1800000001749,'key:default','command.send','boiler','vent, with the id 5874a1d8b309f1123c95ee88a51eb9c7');
INSERT INTO "audit_log" VALUES(9,1,1800000001927,'key:default','lane.pause','high','');
INSERT INTO "audit_log" VALUES(10,1,1800000001991,'key:default','lane.pause','normal','');
CREATE TABLE checkpoints (
	tenant INTEGER NOT NULL, 
	partition INTEGER NOT NULL, 
	lane INTEGER NOT NULL, 
	time BIGINT NOT NULL, 
	position BIGINT NOT NULL, 
	PRIMARY KEY (tenant, partition, lane, time)
);
CREATE TABLE command_states (
	tenant INTEGER NOT NULL, 
	entity TEXT NOT NULL, 
	id TEXT NOT NULL, 
	number BIGINT NOT NULL, 
	two_way BOOLEAN NOT NULL, 
	expiry BIGINT NOT NULL, 
	state TEXT NOT NULL, 
	open BOOLEAN NOT NULL, 
	waiting BOOLEAN NOT NULL, 
	created BIGINT NOT NULL, 
	queued_ts BIGINT NOT NULL, 
	sent_ts BIGINT, 
	delivered_ts BIGINT, 
	answered_ts BIGINT, 
	response TEXT, 
	reason TEXT, 
	PRIMARY KEY (tenant, entity, id)
);
INSERT INTO "command_states" VALUES(1,'boiler','5874a1d8b309f1123c95ee88a51eb9c7',1,0,1800086401744,'queued',1,1,1800000001744,1800000001749,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE commands (
	tenant INTEGER NOT NULL, 
	entity TEXT NOT NULL, 
	id TEXT NOT NULL, 
	method TEXT NOT NULL, 
	params TEXT NOT NULL, 
	follows BIGINT NOT NULL, 
	expiry BIGINT NOT NULL, 
	PRIMARY KEY (tenant, entity, id)
);
INSERT INTO "commands" VALUES(1,'boiler','5874a1d8b309f1123c95ee88a51eb9c7','vent','null',0,1800086401744);
CREATE TABLE connections (
	tenant INTEGER NOT NULL, 
	entity TEXT NOT NULL, 
	opened BIGINT NOT NULL, 
	node TEXT NOT NULL, 
	serial BIGINT NOT NULL, 
	replaced BOOLEAN NOT NULL, 
	PRIMARY KEY (tenant, entity, opened, node, serial)
);
CREATE TABLE cursors (
	tenant INTEGER NOT NULL, 
	partition INTEGER NOT NULL, 
	lane INTEGER NOT NULL, 
	epoch BIGINT NOT NULL, 
	version BIGINT NOT NULL, 
	progress TEXT NOT NULL, 
	writer TEXT, 
	truncated BIGINT, 
	generation INTEGER NOT NULL, 
	PRIMARY KEY (tenant, partition, lane)
);
INSERT INTO "cursors" VALUES(1,0,0,1800000001226000,0,'{}','node-674c6666',NULL,0);
INSERT INTO "cursors" VALUES(1,0,1,1800000001226000,0,'{}','node-674c6666',NULL,0);
INSERT INTO "cursors" VALUES(1,1,0,1800000001230000,2,'{"offset":7,"counts":{"normal.done":5,"normal.dead":1,"normal.delayed":1},"sequence":11,"time":1800000001860}','node-674c6666',NULL,0);
INSERT INTO "cursors" VALUES(1,1,1,1800000001230000,1,'{"offset":1,"counts":{"high.done":1},"sequence":1,"time":1800000001752}','node-674c6666',NULL,0);
CREATE TABLE dead_letters (
	tenant INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	time BIGINT NOT NULL, 
	lane INTEGER NOT NULL, 
	entity TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	cause TEXT NOT NULL, 
	revision INTEGER NOT NULL, 
	chain TEXT, 
	node TEXT, 
	arrived BLOB NOT NULL, 
	at_node BLOB, 
	PRIMARY KEY (tenant, id)
);
INSERT INTO "dead_letters" VALUES(1,'000000000009970b116cd9badcdacdc2',1800000001838,0,'boiler','failed','line 1: TypeError: cannot read property ''such'' of undefined',2,'main','fail',X'C3013AAF45A221497DC8066F646402E6DBE285E36800107B2274223A20317D00',X'C3013AAF45A221497DC8066F646402E6DBE285E36800107B2274223A20317D02000000000002567B227265766973696F6E223A322C22636861696E223A226D61696E222C226E6F6465223A226661696C227D0240D407E4828AC2D48DA9FC88F5D52BD6883FA9FBBE72162B7D3BEB5F64209E2EBD');
CREATE TABLE devices (
	tenant INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	token_hash BLOB, 
	profile TEXT NOT NULL, 
	details TEXT NOT NULL, 
	created BIGINT NOT NULL, 
	version BIGINT NOT NULL, 
	deleted BOOLEAN NOT NULL, 
	PRIMARY KEY (tenant, name), 
	UNIQUE (token_hash)
);
INSERT INTO "devices" VALUES(1,'boiler',X'1DEA418A209F81DA118B24078D4B2BC7593BEFD18926B73CF049D0F3359A850C','default','{"label":"Größe"}',1800000001411,1800000001413,0);
INSERT INTO "devices" VALUES(1,'assethall',NULL,'default','{}',1800000001471,1800000001471,0);
CREATE TABLE hop_marks (
	tenant INTEGER NOT NULL, 
	partition INTEGER NOT NULL, 
	source INTEGER NOT NULL, 
	priority INTEGER NOT NULL, 
	sequence BIGINT NOT NULL, 
	PRIMARY KEY (tenant, partition, source, priority)
);
CREATE TABLE journal (
	tenant INTEGER NOT NULL, 
	partition INTEGER NOT NULL, 
	lane INTEGER NOT NULL, 
	version BIGINT NOT NULL, 
	marks BLOB NOT NULL, 
	PRIMARY KEY (tenant, partition, lane, version)
);
INSERT INTO "journal" VALUES(1,1,0,0,X'81B0766572646963743A4F7665726865617481A6626F696C657292CD03E8CF000001A3185C56F3');
INSERT INTO "journal" VALUES(1,1,0,1,X'81B0766572646963743A4F7665726865617481A6626F696C657292CD07D0CF000001A3185C56F3');
CREATE TABLE links (
	tenant INTEGER NOT NULL, 
	source TEXT NOT NULL, 
	type TEXT NOT NULL, 
	target TEXT NOT NULL, 
	customer TEXT, 
	present BOOLEAN NOT NULL, 
	writer INTEGER NOT NULL, 
	sequence BIGINT NOT NULL, 
	PRIMARY KEY (tenant, source, type, target)
);
INSERT INTO "links" VALUES(1,'assethall','Contains','boiler',NULL,1,-1,1800000001537);
CREATE TABLE message_ids (
	tenant INTEGER NOT NULL, 
	entity TEXT NOT NULL, 
	id TEXT NOT NULL, 
	status TEXT NOT NULL, 
	lane INTEGER NOT NULL, 
	arrival BIGINT NOT NULL, 
	keep_from BIGINT NOT NULL, 
	PRIMARY KEY (tenant, entity, id)
);
INSERT INTO "message_ids" VALUES(1,'boiler','first','seen',0,1800000001779,1800000001779);
CREATE TABLE meta (
	name TEXT NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "meta" VALUES('format','1');
INSERT INTO "meta" VALUES('readable_from','1');
INSERT INTO "meta" VALUES('oldest_release','0.1.0');
CREATE TABLE node_counts (
	tenant INTEGER NOT NULL, 
	engine TEXT NOT NULL, 
	revision INTEGER NOT NULL, 
	time BIGINT NOT NULL, 
	counts TEXT NOT NULL, 
	PRIMARY KEY (tenant, engine)
);
INSERT INTO "node_counts" VALUES(1,'node-674c6666',2,1800000002138,'[{"chain":"main","node":"route","calls":6,"failures":0,"seconds":0.00002463699638610706},{"chain":"main","node":"keep","calls":1,"failures":0,"seconds":0.00005883999983780086},{"chain":"main","node":"save","calls":2,"failures":0,"seconds":0.00004879200059804134},{"chain":"main","node":"seen","calls":2,"failures":0,"seconds":0.00004569500015350059},{"chain":"main","node":"hot","calls":2,"failures":0,"seconds":0.017808362999858218},{"chain":"main","node":"raise","calls":2,"failures":0,"seconds":0.00024425899937341455},{"chain":"main","node":"wait","calls":1,"failures":0,"seconds":0.00028460300018195994},{"chain":"main","node":"call","calls":1,"failures":0,"seconds":0.00036172799991618376},{"chain":"main","node":"fail","calls":1,"failures":1,"seconds":0.0004732569996122038}]');
CREATE TABLE nodes (
	id TEXT NOT NULL, 
	roles TEXT NOT NULL, 
	leaving BOOLEAN NOT NULL, 
	started BIGINT NOT NULL, 
	seen BIGINT NOT NULL, 
	silent BOOLEAN NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE outbox (
	tenant INTEGER NOT NULL, 
	partition INTEGER NOT NULL, 
	destination TEXT NOT NULL, 
	lane INTEGER NOT NULL, 
	sequence BIGINT NOT NULL, 
	entity TEXT NOT NULL, 
	created BIGINT NOT NULL, 
	size INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	request BLOB NOT NULL, 
	envelope BLOB NOT NULL, 
	PRIMARY KEY (tenant, partition, destination, lane, sequence)
);
INSERT INTO "outbox" VALUES(1,1,'${secret:hook}',0,8,'boiler',1800000001837,279,'19f1f97071c3468cbb6f2c5076f67a49',X'95A468747470950A101E01CE0001518082A4626F647991A87B2274223A20317DA8626173655F75726C93A0A4686F6F6BA082A5582D4B657993A0A36B6579A0AC436F6E74656E742D5479706591B06170706C69636174696F6E2F6A736F6E84A66D6574686F64A4504F5354A6666F726D6174A474657874A6616E73776572A4626F6479B0616E737765725F62797465735F6D6178CE00040000',X'C3013AAF45A221497DC808686F6F6B02E6DBE285E36800107B2274223A20317D02000000000002687B227265766973696F6E223A322C22636861696E223A226D61696E222C226E6F6465223A2263616C6C222C22686F7073223A317D0240B14468E1C67CF293C40BED48887E95DB482C1887AD0764F841EBDBADA3149DF6');
CREATE TABLE outbox_troubles (
	tenant INTEGER NOT NULL, 
	partition INTEGER NOT NULL, 
	destination TEXT NOT NULL, 
	state TEXT NOT NULL, 
	since BIGINT NOT NULL, 
	error TEXT NOT NULL, 
	PRIMARY KEY (tenant, partition, destination)
);
CREATE TABLE own_timeouts (
	tenant INTEGER NOT NULL, 
	entity TEXT NOT NULL, 
	timeout_ms BIGINT NOT NULL, 
	version BIGINT NOT NULL, 
	PRIMARY KEY (tenant, entity)
);
CREATE TABLE partitions (
	tenant INTEGER NOT NULL, 
	partition INTEGER NOT NULL, 
	assignee TEXT, 
	owner TEXT, 
	revision INTEGER NOT NULL, 
	tenant_version BIGINT NOT NULL, 
	trouble TEXT, 
	moves BIGINT NOT NULL, 
	PRIMARY KEY (tenant, partition)
);
INSERT INTO "partitions" VALUES(1,0,'node-674c6666',NULL,2,1800000001997,NULL,3);
INSERT INTO "partitions" VALUES(1,1,'node-674c6666',NULL,2,1800000001997,NULL,3);
CREATE TABLE presence_verdicts (
	tenant INTEGER NOT NULL, 
	partition INTEGER NOT NULL, 
	entity TEXT NOT NULL, 
	active BOOLEAN NOT NULL, 
	heard BIGINT NOT NULL, 
	outside BIGINT NOT NULL, 
	PRIMARY KEY (tenant, partition, entity)
);
CREATE TABLE profiles (
	tenant INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	settings TEXT NOT NULL, 
	PRIMARY KEY (tenant, name)
);
CREATE TABLE propagated_alarms (
	tenant INTEGER NOT NULL, 
	entity TEXT NOT NULL, 
	alarm TEXT NOT NULL, 
	PRIMARY KEY (tenant, entity, alarm)
);
CREATE TABLE provisioning_keys (
	tenant INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	key_hash BLOB NOT NULL, 
	secret_hash BLOB NOT NULL, 
	profile TEXT NOT NULL, 
	creates BOOLEAN NOT NULL, 
	gateways BOOLEAN NOT NULL, 
	created BIGINT NOT NULL, 
	PRIMARY KEY (tenant, name), 
	UNIQUE (key_hash)
);
CREATE TABLE readings (
	ts BIGINT NOT NULL, 
	arrival BIGINT NOT NULL, 
	sequence BIGINT NOT NULL, 
	tenant INTEGER NOT NULL, 
	entity TEXT NOT NULL, 
	body TEXT NOT NULL
);
INSERT INTO "readings" VALUES(1000,1800000001779,2,1,'boiler','{"t": "0123"}');
INSERT INTO "readings" VALUES(2000,1800000001779,6,1,'boiler','{"t": 9007199254740993}');
CREATE TABLE repair_rows (
	tenant INTEGER NOT NULL, 
	partition INTEGER NOT NULL, 
	entity TEXT NOT NULL, 
	arrival BIGINT NOT NULL, 
	sequence BIGINT NOT NULL, 
	ts BIGINT NOT NULL, 
	PRIMARY KEY (tenant, partition, entity, arrival, sequence, ts)
);
CREATE TABLE repairs (
	tenant INTEGER NOT NULL, 
	partition INTEGER NOT NULL, 
	repair BIGINT NOT NULL, 
	tally TEXT NOT NULL, 
	PRIMARY KEY (tenant, partition)
);
CREATE TABLE revisions (
	tenant INTEGER NOT NULL, 
	revision INTEGER NOT NULL, 
	chains TEXT NOT NULL, 
	note TEXT NOT NULL, 
	created BIGINT NOT NULL, 
	PRIMARY KEY (tenant, revision)
);
INSERT INTO "revisions" VALUES(1,1,'{"main":"name: main\ndescription: Stores telemetry and attributes.\nstart: route\nnodes:\n  route: {type: type_switch, next: {telemetry: save, attributes: keep}}\n  save: {type: save_telemetry}\n  keep: {type: save_attributes}\n"}','the default chain',1800000001068);
INSERT INTO "revisions" VALUES(1,2,'{"main":"name: main\nstart: route\nnodes:\n  route:\n    type: type_switch\n    next: {telemetry: save, attributes: keep, slow: wait, hook: call, odd: fail}\n  keep: {type: save_attributes}\n  save: {type: save_telemetry, next: [seen, hot]}\n  seen: {type: counter}\n  hot: {type: filter, script: return msg.t > 100, next: {true: raise, false: clear}}\n  raise: {type: create_alarm, alarm: Overheat}\n  clear: {type: clear_alarm, alarm: Overheat}\n  wait: {type: delay, seconds: 600, next: waited}\n  waited: {type: counter}\n  call:\n    type: call_http\n    url: \"${secret:hook}\"\n    headers: {X-Key: \"${secret:key}\"}\n    next: called\n  called: {type: counter}\n  fail: {type: filter, script: return msg.no.such}\n"}','',1800000001320);
CREATE TABLE secrets (
	tenant INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	sealed BLOB NOT NULL, 
	updated BIGINT NOT NULL, 
	PRIMARY KEY (tenant, name)
);
INSERT INTO "secrets" VALUES(1,'hook',X'F3B3363FEAF423B28BEECDF93A42890A66B9B1D248DC9165B1839A765914AF1D3DD62CA5AEDA9B2D130B7B0FD527F449FACC',1800000001589);
INSERT INTO "secrets" VALUES(1,'key',X'E3A669125F73DF9554235BDAA68D1C520BC6243603CB7A7A42A79F65D15C90593BF18B443A4DB0',1800000001677);
CREATE TABLE shadow_calls (
	tenant INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	time BIGINT NOT NULL, 
	entity TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	destination TEXT NOT NULL, 
	chain TEXT, 
	node TEXT, 
	request TEXT NOT NULL, 
	PRIMARY KEY (tenant, id)
);
CREATE TABLE shared_changes (
	tenant INTEGER NOT NULL, 
	entity TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	time BIGINT NOT NULL, 
	sequence BIGINT NOT NULL, 
	value TEXT, 
	PRIMARY KEY (tenant, entity, "key")
);
CREATE TABLE sightings (
	tenant INTEGER NOT NULL, 
	partition INTEGER NOT NULL, 
	number BIGINT NOT NULL, 
	via TEXT NOT NULL, 
	heard BLOB NOT NULL, 
	PRIMARY KEY (tenant, partition, number)
);
CREATE TABLE sql_readers (
	tenant INTEGER NOT NULL, 
	role TEXT NOT NULL, 
	PRIMARY KEY (tenant), 
	UNIQUE (role)
);
CREATE TABLE state (
	tenant INTEGER NOT NULL, 
	partition INTEGER NOT NULL, 
	entity TEXT NOT NULL, 
	slot TEXT NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (tenant, partition, entity, slot)
);
INSERT INTO "state" VALUES(1,1,'boiler','commands','[1,1,[1]]');
INSERT INTO "state" VALUES(1,1,'boiler','command:1','[["5874a1d8b309f1123c95ee88a51eb9c7",1,false,1800086401744,"queued",true,true,1800000001744,1800000001749,null,null,null,null,null],{}]');
INSERT INTO "state" VALUES(1,1,'boiler','keys:normal','{"t":[1000,3601000]}');
INSERT INTO "state" VALUES(1,1,'boiler','counter:seen','2');
INSERT INTO "state" VALUES(1,1,'boiler','alarm:Overheat','["ba252bc9ba9b3e2aa01f85a86883d386","boiler","Overheat","critical",true,false,true,1000,2000,null,null,"{\"t\": 9007199254740993}"]');
INSERT INTO "state" VALUES(1,1,'boiler','attribute:client:model','["\"B7\"",1800000001779,1800000001779]');
CREATE TABLE tenant_attributes (
	tenant INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	value TEXT NOT NULL, 
	time BIGINT NOT NULL, 
	PRIMARY KEY (tenant, "key")
);
CREATE TABLE tenants (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	name TEXT NOT NULL, 
	settings TEXT NOT NULL, 
	topics TEXT NOT NULL, 
	secret BLOB NOT NULL, 
	revision INTEGER NOT NULL, 
	high_paused BOOLEAN NOT NULL, 
	normal_paused BOOLEAN NOT NULL, 
	orders TEXT NOT NULL, 
	deleting BOOLEAN NOT NULL, 
	created BIGINT NOT NULL, 
	version BIGINT NOT NULL, 
	devices_version BIGINT NOT NULL, 
	UNIQUE (name)
);
INSERT INTO "tenants" VALUES(1,'acme','{"partitions":2,"weight":1,"normal_share":0.2,"levels":{},"high":{"backlog_max":null,"when_full":"reject","ttl_s":null,"tenant_rate_per_s":null,"device_rate_per_s":null},"normal":{"backlog_max":null,"when_full":"reject","ttl_s":null,"tenant_rate_per_s":null,"device_rate_per_s":null},"idempotency_window_s":86400,"dead_letter_retention_s":null,"telemetry_retention_s":null,"outbox_max":100000,"feed":false,"shadow":false,"script_time_limit_ms":500,"script_memory_limit_mb":32,"isolate_scripts":false}','{"0":"0d7df18852c94905ad63d42472d39e77","1":"e11789dad4d94b5d92efd91eb67ee9ba"}',X'7838AEF434E870338D4891D8A8E3BBDE4761A08E62E6766CF7DD9D58E7C2DCE7',2,1,1,'{}',0,1800000001068,1800000001997,1800000001537);
CREATE TABLE timers (
	tenant INTEGER NOT NULL, 
	entity TEXT NOT NULL, 
	name TEXT NOT NULL, 
	partition INTEGER NOT NULL, 
	lane INTEGER NOT NULL, 
	due BIGINT NOT NULL, 
	sequence BIGINT NOT NULL, 
	envelope BLOB NOT NULL, 
	PRIMARY KEY (tenant, entity, name)
);
INSERT INTO "timers" VALUES(1,'boiler','command:1',1,1,1800086401744,0,X'C3013AAF45A221497DC820636F6D6D616E645F70726F6772657373AADBE285E368AADBE285E368125A7B226E756D626572223A312C2273746570223A2265787069726564222C22726573706F6E7365223A6E756C6C7D020000000000000240A96F434843C6EB5958FA0384F9068564D0CCC687532D2C13892406EE1E731D04');
INSERT INTO "timers" VALUES(1,'boiler','node:e30d7875e685f60aa5ddf4800024099d',1,0,1800000601836,7,X'C3013AAF45A221497DC808736C6F7702E6DBE285E36800107B2274223A20317D0200000000000292017B227265766973696F6E223A322C22636861696E223A226D61696E222C226E6F6465223A2277616974222C2272656C6174696F6E223A2273756363657373222C22686F7073223A317D02406F592F90CCC2FB740335D1D7C5BFB2DC8138D28F14D93EF216C3BBEE2A100F98');
INSERT INTO "timers" VALUES(1,'boiler','delay:4748ce2bf34d3d67b8113f629b62c2cb',1,0,1800000601779,10,X'C3013AAF45A221497DC81274656C656D65747279904EE6DBE285E36800107B2274223A20357D020002E6FAAB86E3680000000000');
CREATE TABLE traced_runs (
	tenant INTEGER NOT NULL, 
	trace BIGINT NOT NULL, 
	partition INTEGER NOT NULL, 
	number INTEGER NOT NULL, 
	time BIGINT NOT NULL, 
	run TEXT NOT NULL, 
	PRIMARY KEY (tenant, trace, partition, number)
);
CREATE INDEX audit_log_by_tenant ON audit_log (tenant, id);
CREATE INDEX commands_by_expiry ON commands (expiry);
CREATE INDEX commands_by_time ON command_states (tenant, entity, created, number, id);
CREATE INDEX commands_waiting ON command_states (tenant, waiting, entity);
CREATE INDEX shared_changes_by_time ON shared_changes (tenant, time, entity, "key");
CREATE INDEX connections_by_node ON connections (node, replaced);
CREATE INDEX own_timeouts_by_version ON own_timeouts (tenant, version, entity);
CREATE INDEX alarm_events_by_alarm ON alarm_events (tenant, alarm, sequence);
CREATE INDEX readings_by_time ON readings (tenant, entity, ts);
CREATE INDEX alarms_by_time ON alarm_records (tenant, start_ts, id);
CREATE INDEX alarms_by_entity ON alarm_records (tenant, entity, start_ts, id);
CREATE INDEX alarms_active ON alarm_records (tenant, active, start_ts, id) WHERE active = 1;
CREATE INDEX alarms_late ON alarm_records (tenant, late, start_ts, id) WHERE late = 1;
CREATE INDEX alarms_by_type ON alarm_records (tenant, type, start_ts, id);
CREATE INDEX alarms_by_severity ON alarm_records (tenant, severity, start_ts, id);
CREATE INDEX dead_letters_by_time ON dead_letters (tenant, time, id);
CREATE INDEX dead_letters_by_entity ON dead_letters (tenant, entity, time, id);
CREATE INDEX timers_by_due ON timers (tenant, partition, lane, due, sequence);
CREATE INDEX message_ids_by_age ON message_ids (tenant, keep_from);
CREATE INDEX links_by_customer ON links (tenant, customer, source);
CREATE INDEX links_by_writer ON links (tenant, writer, sequence, source, type, target);
CREATE INDEX links_by_target ON links (tenant, target, type, source);
CREATE INDEX shadow_calls_by_time ON shadow_calls (tenant, time, id);
CREATE INDEX devices_by_version ON devices (tenant, version, name);
CREATE INDEX traced_runs_by_time ON traced_runs (tenant, trace, time, partition, number);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('tenants',1);
COMMIT;
