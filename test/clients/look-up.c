/* Usage: look-up NAME [TIMES]. Prints one line for each getaddrinfo call: the addresses, or the error. */
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

int main(int argc, char **argv) {
  const struct addrinfo hints = {.ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  for (int left = argc > 2 ? atoi(argv[2]) : 1; left > 0; left--) {
    struct addrinfo *found;
    const int error = getaddrinfo(argv[1], NULL, &hints, &found);
    if (error != 0) {
      puts(error == EAI_AGAIN ? "try again" : "not found");
      continue;
    }
    for (const struct addrinfo *one = found; one != NULL; one = one->ai_next) {
      char text[64];
      getnameinfo(one->ai_addr, one->ai_addrlen, text, sizeof text, NULL, 0, NI_NUMERICHOST);
      printf("%s%s", text, one->ai_next != NULL ? " " : "\n");
    }
    freeaddrinfo(found);
  }
  return 0;
}
