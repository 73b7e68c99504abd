#!/usr/bin/env bash
# Makes a release archive for this machine, and prints its path.
#
#   scripts/package.sh [--binary PATH] [--out FOLDER]
#
# Without --binary it builds one in release mode. The archive is laid out like a prefix, so
# `tar -xzf ARCHIVE --strip-components=1 -C ~/.local` installs it.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
target=${CARGO_TARGET_DIR:-$checkout/target}
binary=
out=$target/archives
while [ $# -gt 0 ]; do
  case "$1:${2:+given}" in
    --binary:given) binary=$2 ;;
    --out:given) out=$2 ;;
    *)
      echo "usage: $0 [--binary PATH] [--out FOLDER]" >&2
      exit 2
      ;;
  esac
  shift 2
done

if [ -z "$binary" ]; then
  cargo build --manifest-path "$checkout/Cargo.toml" --target-dir "$target" --locked --release --bin lanyard
  binary=$target/release/lanyard
fi

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
umask 022
install -m 755 "$binary" "$stage/lanyard"
version=$("$stage/lanyard" --version)
name=lanyard-${version##* }-$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m)
mkdir -p "$out" "$stage/$name"/{bin,share/{doc/lanyard,lanyard,bash-completion/completions,zsh/site-functions,fish/vendor_completions.d}}
out=$(cd "$out" && pwd)

cd "$stage/$name"
mv ../lanyard bin/
bin/lanyard completion bash >share/bash-completion/completions/lanyard
bin/lanyard completion zsh >share/zsh/site-functions/_lanyard
bin/lanyard completion fish >share/fish/vendor_completions.d/lanyard.fish
bin/lanyard generate man share/man/man1
bin/lanyard generate schema >share/lanyard/config.schema.json
cp -R "$checkout"/{LICENSE,README.md,docs} share/doc/lanyard/

# macOS would add files for extended attributes, and whoever unpacks as root would keep the builder's user id.
if [[ $(tar --version) == *GNU* ]]; then owner=(--owner=0 --group=0); else owner=(--uid 0 --gid 0); fi
COPYFILE_DISABLE=1 tar -C "$stage" "${owner[@]}" --numeric-owner -czf "$out/$name.tar.gz" "$name"
cd "$out"
if command -v sha256sum >/dev/null; then sha256sum "$name.tar.gz"; else shasum -a 256 "$name.tar.gz"; fi >"$name.tar.gz.sha256"
echo "$out/$name.tar.gz"
