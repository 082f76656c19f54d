/*
 * responder echo|resolve ADDRESS
 *
 * "echo" sends each query back as a response: the least that any server must do.
 * "resolve" is the upstream: an address for every A query, and no data for other types.
 */
#include "common.h"

static const uint8_t A_RECORD[] = {0xc0, 12, 0, 1, 0, 1, 0, 0, 14, 16, 0, 4};
static const uint8_t SOA_RECORD[] = {0, 0, 6, 0, 1, 0, 0, 14, 16, 0, 22, 0, 0, 0, 0, 0, 1,
                                     0, 0, 14, 16, 0, 0, 14, 16, 0, 0, 14, 16, 0, 0, 14, 16};
static const uint8_t OPT_RECORD[] = {0, 0, 41, 4, 208, 0, 0, 0, 0, 0, 0};

static size_t append(uint8_t *packet, size_t length, const void *bytes, size_t count) {
  memcpy(packet + length, bytes, count);
  return length + count;
}

static size_t resolve(uint8_t *packet, size_t length) {
  size_t end = HEADER;
  while (end < length && packet[end]) end += packet[end] + 1u;
  end += 5;
  if (end > length || end > 512) return length;
  int wants_address = packet[end - 4] == 0 && packet[end - 3] == TYPE_A;
  packet[3] = 0x80;
  packet[wants_address ? 7 : 9] = 1;
  if (wants_address) {
    uint32_t address = address_of_name(packet + HEADER);
    end = append(packet, append(packet, end, A_RECORD, sizeof A_RECORD), &address, sizeof address);
  } else {
    end = append(packet, end, SOA_RECORD, sizeof SOA_RECORD);
  }
  return packet[11] ? append(packet, end, OPT_RECORD, sizeof OPT_RECORD) : end;
}

int main(int count, char **arguments) {
  static struct batch batch;
  static struct sockaddr_in peers[BATCH];
  if (count != 3) return 2;
  int resolves = strcmp(arguments[1], "resolve") == 0;
  struct sockaddr_in address = port_53_of(arguments[2]);
  int descriptor = socket(AF_INET, SOCK_DGRAM, 0);
  enlarge_receive_buffer(descriptor);
  if (bind(descriptor, (struct sockaddr *)&address, sizeof address) != 0) die("bind");
  lay_out(&batch);
  for (int index = 0; index < BATCH; index++) {
    batch.headers[index].msg_hdr.msg_name = &peers[index];
    batch.headers[index].msg_hdr.msg_namelen = sizeof peers[index];
  }
  for (;;) {
    int received = recvmmsg(descriptor, batch.headers, BATCH, MSG_WAITFORONE, NULL);
    for (int index = 0; index < received; index++) {
      size_t length = batch.headers[index].msg_len;
      batch.packets[index][2] |= 0x80;
      batch.vectors[index].iov_len = resolves ? resolve(batch.packets[index], length) : length;
    }
    if (received > 0) sendmmsg(descriptor, batch.headers, (unsigned)received, 0);
    for (int index = 0; index < received; index++) batch.vectors[index].iov_len = PACKET;
  }
}
