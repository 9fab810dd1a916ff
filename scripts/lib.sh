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

apt_install() {
  local sudo=()
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
}

# need_program COMMAND PACKAGE
need_program() {
  has "$1" && return
  if has apt-get; then
    apt_install "$2"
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

# need_python_tool NAME VERSION [OTHER_PACKAGE...]
need_python_tool() {
  [ -e "$TOOLS/$1/installed-$2" ] && return
  need_program python3 python3-venv
  python3 -m venv "$TOOLS/$1"
  "$TOOLS/$1/bin/pip" install -q "$1==$2" "${@:3}"
  touch "$TOOLS/$1/installed-$2"
}

need_node_modules() {
  need_program npm npm
  [ end2end/node_modules/.package-lock.json -nt end2end/package-lock.json ] || npm --prefix end2end ci --loglevel=error --no-audit --no-fund
}

# log/slog came in Go 1.21, and Debian 12 has 1.19.
need_go() {
  export PATH=$TOOLS/go/bin:$PATH GOTOOLCHAIN=local GOPROXY=off CGO_ENABLED=0
  go list log/slog &>/dev/null && return
  if has micromamba; then
    micromamba create -y -q -p "$TOOLS/go" -c conda-forge go-nocgo=1.26.3
    hash -r
  else
    need_program go golang-go
  fi
  go list log/slog &>/dev/null || { echo "Install Go 1.21 or later from https://go.dev/dl, and run this again." >&2; return 1; }
}

# Sets JARS to the Java consumer's libraries.
need_java() {
  has apt-get || { echo "The Java consumer needs Debian's or Ubuntu's jars." >&2; return 1; }
  need_program javac default-jdk-headless
  JARS=(/usr/share/java/{logback-{classic,core},slf4j-api,jackson-{annotations,core,databind}}.jar)
  ls "${JARS[@]}" &>/dev/null || apt_install liblogback-java libslf4j-java libjackson2-databind-java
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
