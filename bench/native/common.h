/* Shared by the load generator and the responder. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { BATCH = 64, HEADER = 12, PACKET = 1500, TYPE_A = 1 };

static inline void die(const char *what) {
  perror(what);
  exit(1);
}

/* Each outside name has an address of its own, so an answer to another question does not pass. */
static inline uint32_t address_of_name(const uint8_t *name) {
  uint32_t hash = 2166136261u;
  for (; *name; name++) hash = (hash ^ (uint32_t)tolower(*name)) * 16777619u;
  return htonl(0xc6120000u | (hash & 0x1ffff));
}

static inline struct sockaddr_in port_53_of(const char *host) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(53)};
  if (inet_pton(AF_INET, host, &address.sin_addr) != 1) die(host);
  return address;
}

static inline void enlarge_receive_buffer(int descriptor) {
  int size = 1 << 20;
  setsockopt(descriptor, SOL_SOCKET, SO_RCVBUF, &size, sizeof size);
}

struct batch {
  struct mmsghdr headers[BATCH];
  struct iovec vectors[BATCH];
  uint8_t packets[BATCH][PACKET];
};

static inline void lay_out(struct batch *batch) {
  for (int index = 0; index < BATCH; index++) {
    batch->vectors[index] = (struct iovec){batch->packets[index], PACKET};
    batch->headers[index].msg_hdr = (struct msghdr){.msg_iov = &batch->vectors[index], .msg_iovlen = 1};
  }
}
