/*
 * generator QUESTIONS udp|tcp SECONDS FIRST-SERIAL SOCKETS BURST WINDOW RATE QUERIES-PER-CONNECTION [pods]
 *
 * Asks 127.0.0.1:53, checks every answer and prints one JSON object. Sockets take turns, each sending
 * BURST queries at a time. With a RATE, queries leave on schedule whatever comes back, and latency counts
 * from the schedule; without, WINDOW queries are kept in flight. With "pods", socket N has the address
 * 127.1.0.0 + N, and sends the Nth burst of each round through the questions.
 */
#include "questions.h"

#include <netinet/tcp.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>

enum { IDS = 1 << 16, MAX_SAMPLES = 1 << 22, FEW_SOCKETS = 8 };
static const double PATIENCE = 2;

struct connection {
  int descriptor, awaited, asked;
  size_t unread;
  uint8_t *buffer;
};

static int over_tcp, socket_count, burst, window, per_connection, as_pods, poller;
static double rate;
static struct connection *connections;
static struct { uint32_t serial; double sent_at; } pending[IDS];
static uint32_t next_serial, oldest_serial;
static long in_flight, right, wrong, lost, sample_count;
static float samples[MAX_SAMPLES];
static struct batch incoming, outgoing;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Epoll's bookkeeping is charged to whoever delivers a packet, which is the server, so it is avoided if it can be. */
static int uses_epoll(void) { return socket_count > FEW_SOCKETS || rate > 0; }

static void open_connection(struct connection *connection) {
  struct sockaddr_in server = port_53_of("127.0.0.1");
  int descriptor = socket(AF_INET, over_tcp ? SOCK_STREAM : SOCK_DGRAM, 0), on = 1;
  if (over_tcp) setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  else enlarge_receive_buffer(descriptor);
  struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(0x7f010000 + (uint32_t)(connection - connections))};
  if (as_pods && bind(descriptor, (struct sockaddr *)&own, sizeof own) != 0) die("bind");
  if (connect(descriptor, (struct sockaddr *)&server, sizeof server) != 0) die("connect");
  if (uses_epoll()) epoll_ctl(poller, EPOLL_CTL_ADD, descriptor, &(struct epoll_event){EPOLLIN, {.ptr = connection}});
  uint8_t *buffer = connection->buffer || !over_tcp ? connection->buffer : malloc(IDS);
  *connection = (struct connection){.descriptor = descriptor, .buffer = buffer};
}

static size_t next_query(uint8_t *packet, double sent_at) {
  pending[next_serial % IDS].serial = next_serial;
  pending[next_serial % IDS].sent_at = sent_at;
  in_flight++;
  return write_query(packet, next_serial++);
}

static void send_burst(struct connection *connection, double sent_at) {
  if (!over_tcp) {
    for (int index = 0; index < burst; index++) outgoing.vectors[index].iov_len = next_query(outgoing.packets[index], sent_at);
    sendmmsg(connection->descriptor, outgoing.headers, (unsigned)burst, 0);
    return;
  }
  if (per_connection > 0 && connection->asked + burst > per_connection) {
    close(connection->descriptor);
    open_connection(connection);
  }
  uint8_t *stream = (uint8_t *)outgoing.packets;
  size_t end = 0;
  for (int index = 0; index < burst; index++) {
    size_t length = next_query(stream + end + 2, sent_at);
    memcpy(stream + end, (uint8_t[]){0, (uint8_t)length}, 2);
    end += 2 + length;
  }
  connection->awaited = burst;
  connection->asked += burst;
  if (send(connection->descriptor, stream, end, MSG_NOSIGNAL) < 0) die("send");
}

static void judge(const uint8_t *reply, size_t length, double time) {
  int id = reply[0] << 8 | reply[1];
  if (length < HEADER || pending[id].sent_at == 0) return;
  if (is_right_answer(reply, length, pending[id].serial)) right++;
  else wrong++;
  if (rate > 0 && sample_count < MAX_SAMPLES) samples[sample_count++] = (float)(time - pending[id].sent_at);
  pending[id].sent_at = 0;
  in_flight--;
}

static int receive(struct connection *connection) {
  if (!over_tcp) {
    int count = recvmmsg(connection->descriptor, incoming.headers, (unsigned)(burst > 2 ? BATCH : burst), MSG_DONTWAIT, NULL);
    double time = now();
    for (int index = 0; index < count; index++) judge(incoming.packets[index], incoming.headers[index].msg_len, time);
    return count > 0;
  }
  uint8_t *buffer = connection->buffer;
  ssize_t count = recv(connection->descriptor, buffer + connection->unread, IDS - connection->unread, MSG_DONTWAIT);
  if (count <= 0) return 0;
  size_t end = connection->unread + (size_t)count, at = 0;
  for (size_t length; at + 2 <= end && at + 2 + (length = (size_t)(buffer[at] << 8 | buffer[at + 1])) <= end; at += 2 + length) {
    judge(buffer + at + 2, length, now());
    connection->awaited--;
  }
  memmove(buffer, buffer + at, connection->unread = end - at);
  return 1;
}

/* Under full load it spins, so that no server pays for waking it. */
static void receive_all(double wait) {
  struct epoll_event events[BATCH];
  int found = 0;
  if (uses_epoll()) {
    struct timespec timeout = {0, wait > 0 ? (long)(wait * 1e9) : 0};
    found = epoll_pwait2(poller, events, BATCH, &timeout, NULL);
    for (int index = 0; index < found; index++) receive(events[index].data.ptr);
  } else {
    for (int index = 0; index < socket_count; index++) found += receive(&connections[index]);
  }
  if (found <= 0 && rate == 0) sched_yield();
}

static void give_up_on_old(double time) {
  for (; oldest_serial != next_serial; oldest_serial++) {
    double *sent_at = &pending[oldest_serial % IDS].sent_at;
    if (*sent_at == 0) continue;
    if (time - *sent_at < PATIENCE && next_serial - oldest_serial < IDS - 4096) return;
    *sent_at = 0;
    in_flight--;
    lost++;
  }
}

static int by_value(const void *one, const void *other) {
  return (*(const float *)one > *(const float *)other) - (*(const float *)one < *(const float *)other);
}

/* A lost query counts as one that took all the patience there is. */
static double microseconds_at(double fraction) {
  long index = (long)(fraction * (double)(sample_count + lost));
  return 1e6 * (index < sample_count ? samples[index] : PATIENCE);
}

int main(int count, char **arguments) {
  if (count != 10 && count != 11) return 2;
  as_pods = count == 11;
  read_questions(arguments[1]);
  over_tcp = strcmp(arguments[2], "tcp") == 0;
  double seconds = atof(arguments[3]);
  oldest_serial = next_serial = (uint32_t)atoll(arguments[4]);
  socket_count = atoi(arguments[5]);
  burst = atoi(arguments[6]);
  window = atoi(arguments[7]);
  rate = atof(arguments[8]);
  per_connection = atoi(arguments[9]);

  struct rlimit files;
  getrlimit(RLIMIT_NOFILE, &files);
  setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
  prctl(PR_SET_TIMERSLACK, 1);
  lay_out(&incoming);
  lay_out(&outgoing);
  poller = epoll_create1(0);
  connections = calloc((size_t)socket_count, sizeof *connections);
  for (int index = 0; index < socket_count; index++) open_connection(&connections[index]);

  double start = now(), due = start, time = start;
  for (int turn = 0; time < start + seconds || in_flight > 0; time = now()) {
    for (int tries = 0; tries < BATCH && time < start + seconds; tries++) {
      if (rate > 0 ? due > time : in_flight + burst > window) break;
      struct connection *connection = &connections[(as_pods ? next_serial / (uint32_t)burst : (uint32_t)turn++) % (uint32_t)socket_count];
      if (connection->awaited > 0) continue;
      send_burst(connection, rate > 0 ? due : time);
      if (rate > 0) due += burst / rate;
    }
    /* Nothing is due after the end, and spinning at real-time priority would keep the last replies from coming. */
    receive_all(rate == 0 ? 0 : time < start + seconds ? due - now() : 0.001);
    give_up_on_old(time);
  }
  qsort(samples, (size_t)sample_count, sizeof *samples, by_value);
  printf("{\"right\":%ld,\"wrong\":%ld,\"lost\":%ld,\"seconds\":%f,\"nextSerial\":%u,\"p50\":%.1f,\"p99\":%.1f,\"p999\":%.1f}\n",
         right, wrong, lost, time - start, next_serial, microseconds_at(0.5), microseconds_at(0.99), microseconds_at(0.999));
}
