/*
 * The questions to ask, and the check of each answer. A line of the file is
 *
 *   NAME TYPE EXPECTATION
 *
 * where "########" in a name becomes a number that is never used again, and the expectation is an
 * address, "derived" (see address_of_name), "some", "nodata", "nxdomain" or "echo".
 */
#include "common.h"

enum expectation { ADDRESS, DERIVED, SOME, NODATA, NXDOMAIN, ECHO };
enum { SERIAL_DIGITS = 8 };

struct question {
  uint8_t bytes[96];
  uint8_t length, serial_at, expectation;
  uint32_t address;
};

static struct question *questions;
static uint32_t question_count;

static void read_questions(const char *path) {
  static const char *const WORDS[] = {"", "derived", "some", "nodata", "nxdomain", "echo"};
  char name[90], expected[20];
  unsigned type;
  FILE *file = fopen(path, "r");
  if (!file) die(path);
  while (fscanf(file, "%89s %u %19s", name, &type, expected) == 3) {
    if (question_count % 4096 == 0) questions = realloc(questions, (question_count + 4096) * sizeof *questions);
    struct question *question = memset(&questions[question_count++], 0, sizeof *question);
    const char *serial = strchr(name, '#');
    question->serial_at = serial ? (uint8_t)(serial - name + 1) : 0;
    for (char *label = strtok(name, "."); label; label = strtok(NULL, ".")) {
      question->length += sprintf((char *)question->bytes + question->length, "%c%s", (int)strlen(label), label);
    }
    memcpy(question->bytes + question->length, (uint8_t[]){0, type >> 8, type, 0, 1}, 5);
    question->length += 5;
    for (int word = DERIVED; word <= ECHO; word++) {
      if (strcmp(expected, WORDS[word]) == 0) question->expectation = (uint8_t)word;
    }
    if (question->expectation == ADDRESS && inet_pton(AF_INET, expected, &question->address) != 1) die(expected);
  }
  if (question_count == 0) die("no questions");
  fclose(file);
}

/* The serial alone decides the query: its ID, its question and any number in the name. */
static size_t write_query(uint8_t *packet, uint32_t serial) {
  const struct question *question = &questions[serial % question_count];
  memcpy(packet, (uint8_t[]){serial >> 8, serial, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0}, HEADER);
  memcpy(packet + HEADER, question->bytes, question->length);
  for (int digit = 0; question->serial_at && digit < SERIAL_DIGITS; digit++) {
    packet[HEADER + question->serial_at + digit] = (uint8_t)"0123456789abcdef"[(serial >> (4 * digit)) & 15];
  }
  return HEADER + question->length;
}

static int is_right_answer(const uint8_t *reply, size_t length, uint32_t serial) {
  const struct question *question = &questions[serial % question_count];
  uint8_t query[HEADER + sizeof question->bytes];
  size_t end = write_query(query, serial);
  if (length < end || (reply[2] & 0x82) != 0x80 || memcmp(reply + HEADER, query + HEADER, end - HEADER)) return 0;
  int rcode = reply[3] & 15, answers = reply[6] << 8 | reply[7];
  switch (question->expectation) {
    case ECHO: return 1;
    case NXDOMAIN: return rcode == 3 && answers == 0;
    case NODATA: return rcode == 0 && answers == 0;
    case SOME: return rcode == 0 && answers > 0;
  }
  while (end < length && reply[end] && reply[end] < 0xc0) end += reply[end] + 1u;
  if (end >= length) return 0;
  end += (reply[end] ? 2 : 1) + 10;
  uint32_t address = question->expectation == DERIVED ? address_of_name(query + HEADER) : question->address;
  return rcode == 0 && answers == 1 && end + 4 <= length && memcmp(reply + end, &address, 4) == 0;
}
