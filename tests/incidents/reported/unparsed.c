// A line that no parser takes is not freed: https://github.com/rsyslog/rsyslog/issues/102
#include "daemon.h"

struct line {
    char *text;
    size_t length;
    char sender[96];
};

static __attribute__((noinline)) struct line *receive_line(unsigned serial)
{
    struct line *line = must(calloc(1, sizeof(*line)));

    line->length = between(120, 900);
    line->text = must(malloc(line->length));
    memset(line->text, 'a' + (int)(serial % 26), line->length);
    line->text[0] = serial % 5 ? '<' : '{';
    snprintf(line->sender, sizeof(line->sender), "rack%u", serial % 40);
    return line;
}

static void route_line(unsigned serial)
{
    struct line *line = receive_line(serial);

    consume(line);
    if (line->text[0] != '<')
        return;
    free(line->text);
    free(line);
}

int main(void)
{
    run_daemon(route_line, 750000, 50);
}
