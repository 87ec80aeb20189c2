# What stands in for the reader of a page: a second terminal, patience, and an eye for errors.
set -euo pipefail
PATH=$BIN:$PATH
url=http://127.0.0.1:$HEADWAY_PORT
server=

stop() {
  [[ -z $server ]] || { kill "$server" && wait "$server"; }
}
trap stop EXIT

serve() {
  stop
  "$BIN/headway" serve --log-level warning "$@" >&2 &
  server=$!
  until command curl -fs -o /dev/null "$url/readyz"; do
    kill -0 "$server"
    sleep 0.05
  done
}

# A person types slower than the engine works.
settle() {
  local lanes
  while lanes=$("$BIN/headway" lanes --json) && [[ $lanes =~ \"depth\":\ [1-9] ]]; do :; done
}

headway() {
  case $1 in
    serve) serve "${@:2}"; return ;;
    alarms | dead-letters | latest | trace) settle ;;
  esac
  "$BIN/headway" "$@"
}

curl() {
  [[ $* == *"$url/"* ]] || { echo "an example must call \$HEADWAY_URL" >&2; return 1; }
  settle
  command curl --silent --show-error --fail-with-body "$@"
}

mosquitto_pub() { command mosquitto_pub "$@" -h 127.0.0.1 -p "$HEADWAY_MQTT_PORT"; }

# `field 0 id` is [0]["id"] of the JSON on standard input.
field() {
  python -c 'import json, sys
value = json.load(sys.stdin)
for key in sys.argv[1:]:
    value = value[int(key) if key.isdigit() else key]
print(value)' "$@"
}

set_up_acme() {
  serve
  export HEADWAY_URL=$url HEADWAY_TOKEN=$(<headway-data/admin-token)
  headway tenant create acme shadow=true >/dev/null 2>&1
  DEVICE_TOKEN=$(headway device create boiler --json | field token)
}

write_exports() {
  mkdir "$1"
  PYTHONPATH=$ROOT python -c 'import pathlib, sys
from tests.migration.exports import numeric, profile, rule, save, stock_root
hot = profile(createRules={"CRITICAL": rule(numeric("GREATER", 100))})
save(pathlib.Path(sys.argv[1]), stock_root(), hot)' "$1"
}
