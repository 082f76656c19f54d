# Two images, each with nothing but the programs it runs and their libraries:
#   docker build --target server -t truename .        for CoreDNS's Deployment, and for relays
#   docker build --target node -t truename-node .     for NodeLocal DNSCache's DaemonSet
# Add --platform linux/arm64 or linux/amd64 for another kind of machine than the one that builds.

# An exact release, since some, such as 24.17 and 24.18, refuse certificates for IPv6 addresses.
ARG NODE_IMAGE=node:24.22.1-bookworm-slim

# What the compiler writes is the same for every platform, so it is spared the emulation.
FROM --platform=$BUILDPLATFORM $NODE_IMAGE AS compile
WORKDIR /source
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build && find dist -name '*.d.ts' -delete

FROM $NODE_IMAGE AS assemble
RUN apt-get update && apt-get install -y --no-install-recommends iproute2 iptables libcap2-bin nftables
WORKDIR /source
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --omit=dev
COPY LICENSE ./
COPY scripts/assemble-image.sh scripts/
RUN scripts/assemble-image.sh node /image/node && scripts/assemble-image.sh server /image/server

FROM scratch AS node
COPY --from=assemble /image/node /
COPY --from=compile /source/dist /app/dist
ENV PATH=/usr/local/bin:/usr/sbin
# The flag keeps SIGUSR1, which means "reload", waiting while Node starts. It would open the inspector.
ENTRYPOINT ["/usr/local/bin/node", "--disable-sigusr1", "/app/dist/cli.js", "node"]

FROM scratch AS server
COPY --from=assemble /image/server /
COPY --from=compile /source/dist /app/dist
ENV PATH=/usr/local/bin
USER 65532:65532
EXPOSE 53/udp 53/tcp
# Node itself is started, since a wrapper would lose the capability for port 53 under no_new_privs.
ENTRYPOINT ["/usr/local/bin/node", "--disable-sigusr1", "/app/dist/cli.js"]
