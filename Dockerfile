# Two images, each with nothing but the programs it runs and their libraries:
#   docker build --target server -t truename .        for CoreDNS's Deployment, and for relays
#   docker build --target node -t truename-node .     for NodeLocal DNSCache's DaemonSet

FROM node:24-bookworm-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends iproute2 iptables libcap2-bin
WORKDIR /source
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build
RUN scripts/assemble-image.sh node /image/node && scripts/assemble-image.sh server /image/server

FROM scratch AS node
COPY --from=build /image/node /
ENV PATH=/usr/local/bin:/usr/sbin
ENTRYPOINT ["/usr/local/bin/truename", "node"]

FROM scratch AS server
COPY --from=build /image/server /
ENV PATH=/usr/local/bin
USER 65532:65532
EXPOSE 53/udp 53/tcp
# Node itself is started, since a wrapper would lose the capability for port 53 under no_new_privs.
ENTRYPOINT ["/usr/local/bin/node", "/app/dist/cli.js"]
