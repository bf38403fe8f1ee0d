# shellcheck shell=bash
# What .ci/ssh and .ci/slurm share. Sets `action` and `dir` from the arguments.

if [ $# -ne 2 ] || { [ "$1" != start ] && [ "$1" != stop ]; }; then
  echo "usage: $0 start|stop DIR" >&2
  exit 2
fi
# shellcheck disable=SC2034
action=$1
mkdir -p "$2"
dir=$(realpath "$2")

install_missing() {
  local package missing=()
  for package; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

free_ports() {
  python3 -c '
import socket, sys
held = [socket.create_server(("127.0.0.1", 0)) for _ in range(int(sys.argv[1]))]
print(*(server.getsockname()[1] for server in held))' "$1"
}

await() {
  local what=$1
  shift
  for _ in $(seq 150); do
    "$@" && return
    sleep 0.2
  done
  echo "Gave up waiting for $what. The logs are in $dir." >&2
  return 1
}

has_ended() {
  [ ! -e "/proc/$1/exe" ]
}

stop_servers() {
  local name pid
  for name; do
    pid=$(cat "$dir/$name.pid" 2>/dev/null) || continue
    if kill "$pid" 2>/dev/null; then await "$name to stop" has_ended "$pid"; fi
    rm -f "$dir/$name.pid"
  done
}
