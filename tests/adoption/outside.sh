#!/usr/bin/env bash
# Follows docs/tutorial.md in an empty folder, against a git URL of this repository's HEAD. Then
# builds the same program from the crates as `cargo package` makes them.
set -euo pipefail

repo=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CARGO_TARGET_DIR="$repo/target/outside"

# Prints the tutorial's code blocks in one language.
blocks() {
    awk -v fence='```'"$1" '/^```/ { inside = !inside && index($0, fence) == 1; next } inside' \
        "$repo/docs/tutorial.md"
}

boots() {
    cargo build --quiet
    VISITS_HTTP__ADDR=127.0.0.1:0 "$CARGO_TARGET_DIR/debug/visits" > log 2>&1 &
    local pid=$!
    for _ in $(seq 100); do grep -q ' ready' log && break; sleep 0.1; done
    kill -TERM "$pid"
    wait "$pid"
    cat log
    grep -q 'stopped store' log
    test "$(cat visits.txt)" = 0
    rm visits.txt
}

echo "== from a git URL"
git init --quiet --bare --initial-branch=main "$work/kernel.git"
git -C "$work/kernel.git" fetch --quiet --update-shallow "$repo" HEAD:refs/heads/main
export KERNEL_GIT="file://$work/kernel.git"
cd "$work"
eval "$(blocks sh)"
blocks rust > src/main.rs
blocks toml > visits.toml
cargo test
boots
# The workspace always builds `tls`. Without it, a TLS section must not be served as plain HTTP.
if VISITS_HTTP__TLS__CERT=cert.pem VISITS_HTTP__TLS__KEY=key.pem \
    "$CARGO_TARGET_DIR/debug/visits" --check > log 2>&1; then exit 1; fi
grep 'built without the feature `tls`' log
# The same goes for `yaml`.
echo 'file: visits.txt' > visits.yaml
if "$CARGO_TARGET_DIR/debug/visits" --config visits.yaml --check > log 2>&1; then exit 1; fi
grep '`yaml` feature' log

echo "== from the packages"
crates=(kernel-core kernel-macros kernel-config kernel-scope kernel)
(cd "$repo" && cargo package --allow-dirty "${crates[@]/#/--package=}")
sed -i.git "s|git = \"$KERNEL_GIT\"|path = \"$work/kernel\"|" Cargo.toml
echo '[patch.crates-io]' >> Cargo.toml
for crate in "${crates[@]}"; do
    mkdir "$work/$crate"
    tar -xzmf "$CARGO_TARGET_DIR/package/$crate"-[0-9]*.crate -C "$work/$crate" --strip-components=1
    ls "$work/$crate"/{README.md,LICENSE-APACHE,LICENSE-MIT} > /dev/null
    [ "$crate" = kernel ] || echo "$crate = { path = \"$work/$crate\" }" >> Cargo.toml
done
for crate in "${crates[@]}"; do cargo tree | grep -F "$work/$crate)"; done
boots
