#!/usr/bin/env bash
# Installs the lab's control plane and peers, unless they are there. Needs root on Debian, and micromamba.
# Usage: scripts/install-lab.sh [MORE-DEBIAN-PACKAGES...]
set -euo pipefail

lab="$HOME/.cache/truename-lab"

install_debian_packages() {
  local package missing=()
  for package in bind9-dnsutils conntrack dnsmasq-base dnsperf fstrm-bin iproute2 iptables knot knot-dnsutils \
    ldnsutils libcap2-bin musl-tools nftables openssl prometheus tmux unbound util-linux "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  # Debian starts a daemon as it installs it, unless this policy forbids that.
  local policy=/usr/sbin/policy-rc.d
  (
    if [[ ! -e $policy ]]; then
      trap 'rm -f "$policy"' EXIT
      printf '#!/bin/sh\nexit 101\n' >"$policy"
      chmod +x "$policy"
    fi
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
  )
}

install_conda_packages() {
  [[ -x $lab/tools/bin/kube-apiserver ]] ||
    micromamba create -y -q -p "$lab/tools" -c conda-forge \
      'kubernetes-server=1.34' 'kubernetes-client=1.34' 'etcd=3.4' 'coredns=1.8.4' kubernetes-helm
  [[ -x $lab/node24/bin/node ]] || micromamba create -y -q -p "$lab/node24" -c conda-forge 'nodejs=24'
}

install_debian_packages "$@"
install_conda_packages
