#!/bin/sh
# Gathers an image's file system in a directory, from this checkout and this Debian system. It leaves out
# /app/dist, which is a layer of its own, so that nodes pull little more than that for a new release.
# Usage: scripts/assemble-image.sh server|node DIRECTORY
set -eu
target=$1
root=$2
case $target in server | node) ;; *) echo "unknown target: $target" >&2 && exit 2 ;; esac
PATH=$PATH:/usr/sbin:/sbin
cd "$(dirname "$0")/.."

# Keeps the licence, and tells vulnerability scanners which package the file came from.
record_package() {
  package=$(dpkg-query --search "$1" "/usr$1" "${1#/usr}" 2>/dev/null | grep -v ^diversion | cut -d: -f1 | head -n 1)
  [ -n "$package" ] || return 0
  dpkg-query --status "$package" >"$root/var/lib/dpkg/status.d/$package"
  licence=/usr/share/doc/$package/copyright
  [ ! -f "$licence" ] || install -D -m 644 "$licence" "$root$licence"
}

add_file() {
  install -D "$1" "$root$2"
  record_package "$1"
}

add_libraries_of() {
  for library in $(ldd "$@" | grep '^[[:space:]]' | grep -o '/[^ ]*' | sort -u); do
    [ -e "$root$library" ] || add_file "$library" "$library"
  done
}

install -d "$root/app" "$root/etc" "$root/run" "$root/usr/local/bin" "$root/var/lib/dpkg/status.d"
install -d -m 1777 "$root/tmp"
ln -s ../run "$root/var/run"
cp -L /etc/os-release "$root/etc/"
printf 'root:x:0:0::/:/sbin/nologin\nnonroot:x:65532:65532::/:/sbin/nologin\n' >"$root/etc/passwd"

cp -R LICENSE package.json "$root/app/"
npm ls --omit=dev --all --parseable | grep -o 'node_modules/.*' |
  xargs cp -R --parents --target-directory="$root/app"
find "$root/app" \( -name '*.d.ts' -o -name '*.map' \) -delete

node=$(node --print process.execPath)
install "$node" "$root/usr/local/bin/node"
add_libraries_of "$node" $(find "$root/app" -name koffi.node -path '*/linux_*')
printf '#!/usr/local/bin/node\nimport("/app/dist/cli.js");\n' >"$root/usr/local/bin/truename"
chmod 755 "$root/usr/local/bin/truename"

if [ "$target" = server ]; then
  setcap cap_net_bind_service=+ep "$root/usr/local/bin/node"
  exit
fi

# unlink is the chart's probe.
for program in ip nft unlink; do add_file "$(command -v $program)" /usr/sbin/$program; done
for back_end in nft legacy; do
  add_file "/usr/sbin/xtables-$back_end-multi" "/usr/sbin/xtables-$back_end-multi"
  for program in iptables ip6tables; do
    for suffix in '' -restore -save; do
      ln -s "xtables-$back_end-multi" "$root/usr/sbin/$program-$back_end$suffix"
    done
  done
done
# Listing a chain needs the extension of every rule in it, ours or not.
cp -R --parents /usr/lib/*/xtables "$root"
add_libraries_of "$root"/usr/sbin/ip "$root"/usr/sbin/nft "$root"/usr/sbin/unlink /usr/sbin/xtables-*-multi /usr/lib/*/xtables/*.so
