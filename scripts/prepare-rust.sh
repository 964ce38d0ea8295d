# shellcheck shell=sh
# Sourced by the other scripts: finds cargo, and adds the target that the web pages are compiled for.

command -v cargo >/dev/null || PATH="${CARGO_HOME:-$HOME/.cargo}/bin:$PATH"
if ! command -v cargo >/dev/null; then
    echo "agent-steps is built with Rust, and cargo was not found. Install it from https://rustup.rs, then run this again." >&2
    exit 1
fi

if [ ! -d "$(rustc --print target-libdir --target wasm32-unknown-unknown)" ]; then
    if ! command -v rustup >/dev/null; then
        echo "Rust's wasm32-unknown-unknown target is missing. Install it the way you installed Rust, or use https://rustup.rs." >&2
        exit 1
    fi
    rustup target add wasm32-unknown-unknown
fi
