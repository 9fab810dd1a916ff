# shellcheck shell=bash
# Sourced by the other scripts. Each `need_…` installs one thing if it is missing.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

TOOLS=${NIXIE_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/nixie}
mkdir -p "$TOOLS"

has() { command -v "$1" >/dev/null; }

# Nothing that these scripts run may reach a real account.
use_dummy_aws() {
  unset AWS_PROFILE AWS_SESSION_TOKEN
  export AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_REGION=eu-west-1 AWS_EC2_METADATA_DISABLED=true
  export AWS_ENDPOINT_URL=http://127.0.0.1:9 DOCKER_HOST=unix:///nonexistent
}

# need_program COMMAND PACKAGE
need_program() {
  has "$1" && return
  local sudo=()
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  if has apt-get; then
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$2"
  elif has brew; then
    brew install "$1"
  else
    echo "Install $1 with your system's package manager, and run this again." >&2
    return 1
  fi
}

need_wasm() {
  has cargo || { echo "Install Rust 1.95 or later from https://rustup.rs, and run this again." >&2; exit 1; }
  local target=wasm32-unknown-unknown
  [ -d "$(rustc --print target-libdir --target $target)" ] && return
  if [ ! -x "$TOOLS/rust/bin/rustc" ]; then
    rustup target add $target 2>/dev/null && return
    has micromamba || { echo "Could not add the $target target with rustup or micromamba." >&2; return 1; }
    micromamba create -y -q -p "$TOOLS/rust" -c conda-forge rust=1.96.0 rust-std-$target=1.96.0
  fi
  export NIXIE_WASM_RUST=$TOOLS/rust
}

# need_python_tool NAME VERSION
need_python_tool() {
  [ -e "$TOOLS/$1/installed-$2" ] && return
  need_program python3 python3-venv
  python3 -m venv "$TOOLS/$1"
  "$TOOLS/$1/bin/pip" install -q "$1==$2"
  touch "$TOOLS/$1/installed-$2"
}

need_node_modules() {
  need_program npm npm
  [ end2end/node_modules/.package-lock.json -nt end2end/package-lock.json ] || npm --prefix end2end ci --loglevel=error --no-audit --no-fund
}

need_browser() {
  need_node_modules
  has chromium-browser || has google-chrome || need_program chromium chromium
}

check_licences() {
  PATH=$PATH:$TOOLS/cargo-deny/bin
  if has cargo-deny; then
    :
  elif has micromamba; then
    micromamba create -y -q -p "$TOOLS/cargo-deny" -c conda-forge cargo-deny
  else
    cargo install --locked --root "$TOOLS/cargo-deny" cargo-deny
  fi
  cargo-deny --locked check licenses
}
