#!/usr/bin/env bash
# Runs a PostgreSQL for development and tests on loopback, until Ctrl-C.
# Usage: postgres.sh [PORT [FOLDER]]. The user is `jobs`, and the password $PGPASSWORD or `jobs`.
set -euo pipefail
port=${1:-5433}
folder=${2:-$(mktemp -d)}

# Debian keeps the server's programs off the PATH.
for bin in /usr/lib/postgresql/*/bin; do PATH=$PATH:$bin; done
command -v initdb > /dev/null || { echo "error: install PostgreSQL: no initdb" >&2; exit 1; }

mkdir -p "$folder"
cd "$folder"
as=(env)
if [ "$(id -u)" = 0 ]; then
    # PostgreSQL refuses to run as root.
    chown nobody .
    as=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
fi
if [ ! -d data ]; then
    (umask 077 && echo "${PGPASSWORD:-jobs}" | "${as[@]}" tee password > /dev/null)
    "${as[@]}" initdb --username=jobs --pwfile=password --auth=password --no-locale \
        --encoding=UTF8 --no-sync data > /dev/null
    rm password
fi
echo "the data is in $PWD" >&2
exec "${as[@]}" postgres -D data -h 127.0.0.1 -p "$port" -k '' -c fsync=off
